// A click is lost if its element is replaced between the press and the release, so redrawing waits for the release.

// After a touch, the click follows the release with a short delay.
const CLICK_MS = 50;
let pressed = null;
let release = null;

function press() {
  pressed ??= new Promise((done) => (release = done));
}

function letGo() {
  if (pressed) setTimeout(release, CLICK_MS);
  pressed = null;
}

addEventListener("pointerdown", press, true);
addEventListener("keydown", ({ key, target }) => key === " " && target.tagName === "BUTTON" && press(), true);
for (const name of ["pointerup", "pointercancel", "contextmenu", "keyup"]) addEventListener(name, letGo, true);
addEventListener("blur", letGo);
// A release over a scroll bar or a menu fires no event.
addEventListener("pointermove", ({ buttons }) => buttons || letGo(), true);

export async function untilReleased() {
  while (pressed) await pressed;
}
