// Evaluated in an isolated world, which shares the page's document and none of its scripts.
globalThis.probe = (() => {
  const nameOf = (element) =>
    element.localName + (element.id ? `#${element.id}` : [...element.classList].slice(0, 2).map((c) => `.${c}`).join(""));

  function* elements(root = document) {
    for (const element of root.querySelectorAll("*")) {
      yield element;
      if (element.shadowRoot) yield* elements(element.shadowRoot);
    }
  }

  function* shown() {
    for (const element of elements()) {
      const boxed = (getComputedStyle(element).display === "contents" && element.parentElement) || element;
      const box = boxed.getBoundingClientRect();
      const isShown = boxed.checkVisibility({ visibilityProperty: true, opacityProperty: true });
      if (isShown && box.width * box.height > 1 && box.right + scrollX > 0) yield [element, box];
    }
  }

  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const hex = (channels) => "#" + [...channels].slice(0, 3).map((n) => n.toString(16).padStart(2, "0")).join("");
  const colours = new Map();

  // Any CSS colour in sRGB, without its alpha. Null if it cannot be seen.
  function opaque(colour) {
    if (!colours.has(colour)) {
      const paint = (style) => {
        pen.clearRect(0, 0, 1, 1);
        pen.fillStyle = "transparent";
        pen.fillStyle = style;
        pen.fillRect(0, 0, 1, 1);
        return pen.getImageData(0, 0, 1, 1).data;
      };
      colours.set(colour, paint(colour)[3] ? hex(paint(`rgb(from ${colour} r g b / 1)`)) : null);
    }
    return colours.get(colour);
  }

  class Tally extends Map {
    count(value, weight, element) {
      if (value === null || !(weight > 0)) return;
      const key = String(value);
      if (!this.has(key)) this.set(key, { value: key, weight: 0, where: element ? nameOf(element) : "" });
      this.get(key).weight += weight;
    }
    toJSON() {
      const ranked = [...this.values()].sort((a, b) => b.weight - a.weight).slice(0, 200);
      return ranked.map((used) => ({ ...used, weight: Math.round(used.weight) }));
    }
  }

  function isLoaded(family) {
    if (/^(serif|sans-serif|monospace|cursive|fantasy|math|system-ui|ui-[a-z-]+)$/.test(family)) return true;
    const faces = [...document.fonts].filter((face) => face.family.replaceAll('"', "") === family);
    if (faces.length) return faces.some((face) => face.status === "loaded");
    const width = (font) => ((pen.font = `72px ${font}`), pen.measureText("Wim 10 lg").width);
    return ["monospace", "serif"].some((other) => width(`"${family}", ${other}`) !== width(other));
  }

  function charactersIn(element) {
    const isTyped = element.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=range], [type=color])");
    const own = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
    return own.reduce((sum, node) => sum + node.data.trim().length, isTyped ? 1 : 0);
  }

  function measure() {
    const kinds = ["backgrounds", "texts", "lines", "fonts", "sizes", "leadings", "spaces"];
    const found = Object.fromEntries(kinds.map((kind) => [kind, new Tally()]));
    const root = document.documentElement;
    const [ground, own] = [root, document.body].map((e) => e && opaque(getComputedStyle(e).backgroundColor));
    const schemes = getComputedStyle(root).colorScheme;
    const isDark = /dark/.test(schemes) && (!/light/.test(schemes) || matchMedia("(prefers-color-scheme: dark)").matches);
    found.backgrounds.count(ground ?? own ?? (isDark ? "#121212" : "#ffffff"), root.scrollWidth * root.scrollHeight, root);

    const note = (element, style, area, characters) => {
      const isDrawn = element instanceof SVGElement;
      const isNative = element.matches("[type=range], [type=color]") && style.appearance !== "none";
      if (isNative) return;
      found.backgrounds.count(opaque(style.backgroundColor), area, element);
      const stops = /gradient\(/.test(style.backgroundImage) && style.backgroundImage.match(/\b(rgba?|oklch|oklab|lab|lch|color)\([^()]*\)/g);
      for (const stop of stops || []) found.lines.count(opaque(stop), 1, element);
      for (const side of ["Top", "Right", "Bottom", "Left"]) {
        if (parseFloat(style[`border${side}Width`])) found.lines.count(opaque(style[`border${side}Color`]), 1, element);
      }
      if (element instanceof SVGGeometryElement) {
        for (const paint of [element.localName === "line" ? "none" : style.fill, style.stroke]) found.lines.count(opaque(paint), 1, element);
      }
      if (element instanceof SVGUseElement && style.fill !== "rgb(0, 0, 0)") found.lines.count(opaque(style.fill), 1, element);
      for (const space of ["paddingTop", "paddingLeft", "marginTop", "marginBottom", "rowGap", "columnGap"]) {
        if (parseFloat(style[space]) >= 2) found.spaces.count(Math.round(parseFloat(style[space])), 1, element);
      }
      const size = parseFloat(style.fontSize);
      found.texts.count(opaque(isDrawn ? style.fill : style.webkitTextFillColor), characters, element);
      found.fonts.count(style.fontFamily.match(/^"([^"]*)"|^[^,]*/).findLast(Boolean) ?? null, characters, element);
      found.sizes.count(+size.toFixed(1), characters, element);
      if (size) found.leadings.count(+((parseFloat(style.lineHeight) || 1.2 * size) / size).toFixed(2), characters, element);
    };
    for (const [element, box] of shown()) {
      note(element, getComputedStyle(element), box.width * box.height, charactersIn(element));
      for (const pseudo of ["::before", "::after"]) {
        const style = getComputedStyle(element, pseudo);
        if (style.content !== "none" && style.display !== "none") note(element, style, 1, style.content.length - 2);
      }
    }
    return JSON.stringify({ ...found, unloaded: [...found.fonts.keys()].filter((family) => !isLoaded(family)) });
  }

  // The colours of a picture. Near ones are counted as the commonest of them.
  function measurePicture() {
    const image = document.images[0];
    const [width, height] = [Math.min(image.naturalWidth, 400), Math.min(image.naturalHeight, 800)];
    const canvas = Object.assign(new OffscreenCanvas(width, height).getContext("2d"), { imageSmoothingEnabled: false });
    canvas.drawImage(image, 0, 0, width, height);
    const { data } = canvas.getImageData(0, 0, width, height);
    const [exact, merged, kept] = [new Map(), new Tally(), []];
    for (let at = 0; at < data.length; at += 4) {
      const key = (data[at] << 16) | (data[at + 1] << 8) | data[at + 2];
      if (data[at + 3] > 127) exact.set(key, (exact.get(key) ?? 0) + 1);
    }
    for (const [key, count] of [...exact].sort((a, b) => b[1] - a[1])) {
      const colour = [key >> 16, (key >> 8) & 255, key & 255];
      const near = kept.find((other) => other.every((channel, i) => Math.abs(channel - colour[i]) < 12));
      if (!near && kept.length < 24) kept.push(colour);
      if (near || kept.at(-1) === colour) merged.count(hex(near ?? colour), count);
    }
    return JSON.stringify({ backgrounds: merged });
  }

  function* above(element) {
    for (let up = element.parentElement; up && up !== document.body; up = up.parentElement) yield getComputedStyle(up);
  }

  // What scrolls in a box of its own is fine. So is what is wholly off the screen of a page that cannot scroll.
  function overflow(visible, width) {
    const root = document.documentElement;
    const isCut = [root, document.body].some((each) => each && /hidden|clip/.test(getComputedStyle(each).overflowX));
    const reach = (element, box) => Math.max(box.right, getComputedStyle(element).overflowX === "visible" ? box.left + element.scrollWidth : 0);
    const wide = visible.filter(([element, box]) => reach(element, box) + scrollX > width + 1);
    const isFree = (element) => [...above(element)].every((style) => style.overflowX === "visible");
    if (!isCut && root.scrollWidth > width + 1) {
      const free = wide.filter(([element]) => isFree(element));
      const culprit = free.find(([, box]) => box.width > width) ?? free.at(-1);
      return `the page is ${root.scrollWidth}px wide${culprit ? `, because of ${nameOf(culprit[0])}` : ""}`;
    }
    const isMeant = (element) => [...above(element)].some((style) => /auto|scroll/.test(style.overflowX) || style.textOverflow === "ellipsis");
    const lost = wide.find(([element, box]) => {
      const isFixedBar = getComputedStyle(element).position === "fixed" && element.textContent.trim();
      const isTooWide = box.width > width + 1 || (isFree(element) && charactersIn(element));
      return box.left < width - 1 && isTooWide && (charactersIn(element) || isFixedBar) && !isMeant(element);
    });
    return lost && `${nameOf(lost[0])} is cut off by the edge of the screen`;
  }

  function misfits() {
    const [visible, width] = [[...shown()], document.documentElement.clientWidth];
    const isBlank = !visible.some(([element]) => charactersIn(element) || element.matches("img, svg, canvas, video, iframe, input"));
    const isZoomedOut = width < 600 && !/width\s*=\s*device-width|initial-scale/.test(document.querySelector("meta[name=viewport]")?.content);
    return [
      overflow(visible, width),
      isBlank && "the page shows nothing",
      isZoomedOut && 'a phone would shrink it, since it lacks <meta name="viewport" content="width=device-width">',
    ].filter(Boolean);
  }

  async function violations() {
    const { violations } = await axe.run(document, { resultTypes: ["violations"], iframes: false, preload: false });
    return violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, help, nodes }) => nodes.map(({ target }) => `axe ${id}: ${help}: ${target.join(" ")}`));
  }

  function links() {
    const here = location.href.split("#")[0];
    return [...elements()].filter((element) => element instanceof HTMLAnchorElement && element.href).map((link) => {
      const id = link.href.split("#")[0] === here ? link.hash.slice(1) : "";
      const names = (text) => document.getElementById(text) || document.getElementsByName(text).length;
      const leadsNowhere = /^[^/!]/.test(id) && id !== "top" && !names(id) && !names(unescaped(id));
      return { url: link.href, text: link.textContent.trim().slice(0, 60), leadsNowhere };
    });
  }

  function unescaped(text) {
    try {
      return decodeURIComponent(text);
    } catch {
      return text;
    }
  }

  async function settle() {
    await document.fonts.ready;
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    for (const animation of document.getAnimations()) {
      if (Number.isFinite(animation.effect?.getComputedTiming().endTime)) animation.finish();
    }
  }

  return { measure, measurePicture, misfits, violations, links, settle };
})();
undefined;
