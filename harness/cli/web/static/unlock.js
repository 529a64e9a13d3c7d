// A browser sends cookies to every port of a host, so the dashboard has none. Its token is in this origin's storage,
// which a link cannot send. So a link gets only this script, which asks for the same page again with the token.
// It waits for the answer, so that the page loads, scrolls to its anchor and goes back and forward like any other.
const request = new XMLHttpRequest();
request.open("GET", location.href, false);
request.setRequestHeader("Authorization", `Bearer ${localStorage.getItem("token")}`);
request.send();
if (request.getResponseHeader("Content-Type")?.startsWith("text/html")) document.write(request.responseText);
