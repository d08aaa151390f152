// The operator's console in Chromium; see ../../review/console.rs.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import pg from "pg";
import { go, MARKUP, open, press, see } from "./browser.js";

const [base, dsn, dbasToken, leadsToken, agentsToken, pictures] = process.argv.slice(2);
const COSTLY = `select u.country, count(*) as visits, $$${MARKUP}$$ as "<b>"
from users u join activity a on a.user_id = u.id
where a.day >= '2026-01-05' -- \u202e
group by 1 order by 1`;

const { signIn, look, close } = await open(base, pictures);

const agent = new pg.Client(dsn);
agent.on("error", () => {});
await agent.connect();
const outcome = (sql) =>
  agent.query(sql).then(
    (it) => it.rowCount,
    (error) => error.code,
  );
assert.equal(await outcome(COSTLY), "42501");
assert.equal(await outcome('=HYPERLINK("http://evil.example")'), "42601");
assert.equal(await outcome("select * from users limit 850"), 850);

await see(await signIn(agentsToken, "reviews"), "That is no operator's token.");

// A review, from the queue to the second approval.
const dba = await signIn(dbasToken, "reviews");
await see(dba, "select u.country");
await look(dba, "queue");
await dba.locator("a.id").click();
await see(dba, "<U+202E>");
assert.ok((await dba.locator("pre.sql").innerText()).includes(MARKUP));
await look(dba, "pending");
await press(dba, "Rehearse on the clone");
await see(dba, "Sample rows");
assert.equal(await dba.locator(".sample tbody tr").count(), 20);
assert.deepEqual((await dba.locator(".sample td").allTextContents())[2], MARKUP);
assert.ok((await dba.locator(".plan:visible li li .node.hot").count()) > 0);
await look(dba, "rehearsed");
await dba.getByLabel("Note").press("Enter");
await dba.reload();
assert.equal(await dba.locator("h1 .pill").innerText(), "pending");
await dba.getByRole("checkbox").check();
await dba.getByLabel("Name of value 1").fill("since");
await dba.getByLabel("Offer it as a tool").fill("visits");
await press(dba, "Approve");
await see(dba, "needs a description");
await dba.getByLabel("What a model is told of it").fill("Visits by country");
await press(dba, "Approve");
await see(dba, "It needs a second, different reviewer.");
assert.ok(await dba.getByRole("button", { name: "Approve" }).isDisabled());
assert.equal(await outcome(COSTLY), "42501");

const lead = await signIn(leadsToken, `reviews/${await dba.locator("h1 .id").innerText()}`);
await see(lead, "has endorsed it");
await press(lead, "Approve");
await see(lead, "Approved plan");
await lead.emulateMedia({ colorScheme: "dark" });
await look(lead, "approved");
assert.equal(await outcome(COSTLY.replace("2026-01-05", "2026-01-06")), 50);

// Another site on this host gets the cookie sent along, and achieves nothing.
const form = `<form method=post action=${base}/console/agents><button name=revoke value=bot>Win</button></form>`;
const site = createServer((_, response) =>
  response.setHeader("content-type", "text/html").end(form),
);
await once(site.listen(0, "127.0.0.1"), "listening");
await lead.goto(`http://127.0.0.1:${site.address().port}`);
await press(lead, "Win");
await see(lead, "sent by another site");
site.close();

await go(dba, "Try a statement");
for (const [sql, words] of [
  [`delete from users -- </textarea>${MARKUP}`, "DELETE is a write"],
  ["select * from activity limit 5", "Up to 10,000 rows."],
  ["select max(note) from activity", "would read all of public.activity"],
]) {
  await dba.getByRole("textbox", { name: "Statement" }).fill(sql);
  await press(dba, "Check");
  await see(dba, words);
  assert.equal(await dba.locator("[name=sql]").inputValue(), sql);
  await look(dba, "try");
}
await press(dba, "Submit for review");
await see(dba, "Queued for review.");

// The list finds a new statement by itself.
await go(dba, "Running");
await see(dba, "Nothing is running");
const sleeper = outcome(`select pg_sleep(600), '${MARKUP.replaceAll("'", "''")}'`);
await see(dba, "pg_sleep(600)");
await look(dba, "running");
await press(dba, "Cancel");
assert.equal(await sleeper, "57014");

await go(dba, "Audit log");
await see(dba, "review approve");
await look(dba, "audit");
await dba.getByLabel("Outcome").selectOption("refused");
await dba.getByLabel("Agent").fill("bot");
await press(dba, "Search");
await dba.waitForURL(/outcome=refused/);
assert.equal(await dba.locator("tbody tr").count(), 3);
const [download] = await Promise.all([dba.waitForEvent("download"), press(dba, "Export CSV")]);
const csv = await text(await download.createReadStream());
assert.ok(csv.includes(`"'=HYPERLINK(""http://evil.example"")"`) && csv.includes(MARKUP), csv);
assert.equal(csv.match(/"refused"/g).length, 3);

await go(dba, "Agents");
await see(dba, "3 refused");
await see(dba, "900 of 1,000");
await look(dba, "agents");
await dba.setViewportSize({ width: 400, height: 800 });
await look(dba, "narrow");
assert.ok(await dba.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
await press(dba, "Revoke");
await see(dba, "Revoked bot.");
await assert.rejects(new pg.Client(dsn).connect(), /revoked/);

await press(dba, "Sign out");
await dba.goto(`${base}/console/audit`);
await see(dba, "Operator's token");
await close();
