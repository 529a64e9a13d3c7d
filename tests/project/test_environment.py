"""What agents and checks inherit with no setting."""

NEEDED = ("ASDF_DATA_DIR", "MISE_DATA_DIR", "VOLTA_HOME", "GOPRIVATE", "GOPROXY", "GONOSUMDB", "GOPATH", "ALL_PROXY")
NEEDED += ("CODEX_CA_CERTIFICATE", "ASDF_NODEJS_VERSION", "RUSTUP_TOOLCHAIN", "PIP_INDEX_URL", "npm_config_registry")


def test_toolchains_proxies_and_registries_are_inherited_but_no_token_and_no_way_into_the_checkout(project):
    given = dict.fromkeys((*NEEDED, "MISE_GITHUB_TOKEN", "NPM_TOKEN", "PYTHONPATH"), "given")
    given |= {"GEM_HOME": f"{project.path}/.gems", "GEM_PATH": f"{project.path}/.gems:/opt/gems"}
    project.checks(f"env > {project.root}/check.env")
    project.add("api", builds=f"env > {project.root}/build.env; echo x > a.txt")

    project.run(env=given)

    for file in ("build.env", "check.env"):
        seen = dict(line.partition("=")[::2] for line in (project.root / file).read_text().splitlines())
        assert {name: seen[name] for name in given if name in seen} == dict.fromkeys(NEEDED, "given") | {
            "GEM_PATH": "/opt/gems"
        }
