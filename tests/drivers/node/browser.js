// Chromium on the operator's console. A page that misbehaves adds to `faults`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export const MARKUP =
  "</pre><script>document.title='owned'</script><img src=//evil.example onerror=x>";

export const press = (page, name) =>
  page.getByRole("button", { name, exact: true }).first().click();
export const see = (page, words) =>
  page.getByText(words).filter({ visible: true }).first().waitFor();
export const go = (page, name) =>
  page.getByRole("navigation").getByRole("link", { name }).first().click();

// `pictures` is a folder for each page's picture, if any are wanted.
export async function open(base, pictures) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], {
    encoding: "utf8",
  }).trim();
  const browser = await chromium.launch({ executablePath });
  const faults = [];

  async function signIn(token, path) {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (it) => it.text().includes("Content Security") && faults.push(it.text()));
    page.on("request", (it) => it.url().startsWith("http://127.0.0.1") || faults.push(it.url()));
    page.on("dialog", (dialog) => dialog.accept());
    await page.goto(`${base}/console/${path}`);
    await look(page, "login");
    await page.getByLabel("Operator's token").fill(token);
    await press(page, "Sign in");
    return page;
  }

  async function look(page, name) {
    assert.notEqual(await page.title(), "owned");
    assert.equal(await page.locator("main :is(script, b, img:not(h1 *))").count(), 0);
    if (pictures) await page.screenshot({ path: `${pictures}/${name}.png`, fullPage: true });
  }

  async function close() {
    assert.deepEqual(faults, []);
    await browser.close();
  }

  return { signIn, look, close };
}
