// The invites that can be used, and those by which agents have come.

import { action, field } from "../dialogs.js";
import { buttons, card, html, line, table } from "../elements.js";
import { count, counted, moment } from "../format.js";
import { change, read } from "../orders.js";
import { fits, link, orNoMatch, pageOf, pager, searchBox } from "../view.js";

/**
 * @import {Step} from "../dialogs.js"
 * @import {Invite, Page} from "../types.js"
 */

/** @type {(url: ?string) => Step} */
const create = (url) => ({
  title: "Invite an agent",
  body: [
    field("Agents that it lets in", "uses", { type: "number", required: true, min: 1, max: 1e6, value: 1 }),
    field("Days that it is good for", "days", { type: "number", required: true, min: 1, max: 3650, value: 7 }),
  ],
  action: "Make a code",
  async submit(typed) {
    const { code } = await change("invite", { uses: Number(typed("uses")), lifetime_ms: Number(typed("days")) * 864e5 });
    const command = html("code", {}, `aep agent new --home FOLDER --gateway ${url} --invite ${code}`);
    return { title: "Invite an agent", body: [line("Pass this command on. The code is not shown again."), command] };
  },
});

/** @type {(invite: Invite) => Step} */
const revoke = ({ id, uses_left }) => ({
  title: `Revoke the invite ${id}?`,
  body: [line(`It would let in ${counted(uses_left, "more agent")}. Those who have come by it stay.`)],
  action: "Revoke",
  isGrave: true,
  submit: () => change("revoke_invite", { invite: id }).then(() => `The invite ${id} is revoked.`),
});

/** @type {(invite: Invite, suspended: boolean) => Step} */
function suspendAll({ id }, suspended) {
  const verb = suspended ? "Suspend" : "Resume";
  const title = `${verb} all who came by the invite ${id}?`;
  return {
    title,
    body: [line(suspended ? "They can no longer send, and the invite is revoked." : "They can send again, even those that you suspended one by one.")],
    action: "Show who",
    looksUp: true,
    async submit() {
      const { residents } = await read("residents", { query: { search: id, limit: 100 } });
      const names = residents.filter(({ invite }) => invite === id).map(({ name, actor }) => name ?? actor);
      return {
        title,
        body: [line(names.length === 100 ? "The first 100 are:" : `Those who live here: ${count(names.length)}.`), html("ul", {}, ...names.map((name) => html("li", {}, name)))],
        action: `${verb} all`,
        isGrave: suspended,
        submit: async () => `${suspended ? "Suspended" : "Resumed"} ${counted((await change("suspend_invited", { invite: id, suspended })).length, "agent")}.`,
      };
    },
  };
}

/** @type {Page} */
export const invites = {
  title: "Invites",
  tools: ({ url }) => [searchBox("Search by id"), action("Invite an agent", "", () => create(url))],
  async content() {
    const found = (await read("invites")).filter(({ id }) => fits(id));
    found.sort((one, other) => (other.expires_at ?? 0) - (one.expires_at ?? 0) || one.id.localeCompare(other.id));
    const rows = pageOf(found).map((invite) => {
      const { id, agents, expires_at: end } = invite;
      const isOpen = end !== null && invite.uses_left > 0;
      return [
        html("code", {}, id),
        isOpen ? `open until ${moment(end)}` : "ended",
        isOpen && count(invite.uses_left),
        agents ? link({ page: "agents", search: id }, count(agents)) : "0",
        buttons(
          isOpen && action("Revoke", id, () => revoke(invite)),
          agents > 0 && action("Suspend all", id, () => suspendAll(invite, true)),
          agents > 0 && action("Resume all", id, () => suspendAll(invite, false)),
        ),
      ];
    });
    return [card("Invites", count(found.length), table(["Invite", "State", "#Places left", "#Agents", ""], rows, orNoMatch("There is no invite.")), pager(found.length))];
  },
};
