// An agent's writes by node-postgres, and their review in Chromium; see ../../writes/approval.rs.
import assert from "node:assert/strict";
import pg from "pg";
import { go, MARKUP, open, press, see } from "./browser.js";

const [base, dsn, token, pictures] = process.argv.slice(2);
const { signIn, look, close } = await open(base, pictures);
const agent = new pg.Client(dsn);
await agent.connect();
const verb = async (call, ...values) =>
  (await agent.query(`select * from pgleash.${call}`, values)).rows[0];

const closing = await verb(
  "propose_and_commit($1, $2, $3, note => $4)",
  "update tickets set status = 'closed', note = $1, due = now() where id = $2",
  `${MARKUP}\u202e`,
  1,
  "The customer has asked for it.",
);
assert.deepEqual([closing.state, closing.changes[0].after.status], ["pending", "closed"]);
const deletion = await verb("propose_and_commit($1)", "delete from orders where id = 1");

const page = await signIn(token, "reviews");
await see(page, "it updates 1 row of app.tickets");
await page.getByRole("link", { name: closing.id }).click();
await see(page, "new by nature");
assert.deepEqual(await page.locator("tr.changed th").allTextContents(), [
  "status",
  "note",
  "due",
  "loud",
]);
assert.equal((await page.locator("tr.changed .after").allTextContents())[1], `${MARKUP}<U+202E>`);
await look(page, "write");
await press(page, "Approve");
await see(page, "Approved as it stands");
assert.equal((await verb("commit($1)", closing.id)).state, "committed");
await go(page, "Reviews");
await page.getByRole("link", { name: "Closed writes" }).click();
await see(page, closing.id);

await page.goto(`${base}/console/reviews/${deletion.id}`);
assert.deepEqual(await page.locator(".effect strong").allTextContents(), [
  "app.orders",
  "app.items",
  "app.remarks",
]);
await page.setViewportSize({ width: 400, height: 800 });
await look(page, "cascade");
assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
await page.getByLabel("Note").fill("We keep orders.");
await press(page, "Reject");
await see(page, "Rejected.");
await assert.rejects(verb("commit($1)", deletion.id), /We keep orders/);

await agent.end();
await close();
