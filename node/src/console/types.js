// The shapes of the Gateway's answers, as far as the console reads them. Only the type checker loads this file.

/**
 * @typedef {{name: string, read_only: boolean}} Caller
 * @typedef {{gateway: string, url: string}} Home
 * @typedef {{gateway: string, url: ?string, version: string, started_at: number, now: number, agents: number,
 *   rooms: number, unread: number, unread_bytes: number, queued: number, queued_bytes: number, reports: number,
 *   peers: Record<string, number>, followed: number, unreachable: string[], waiting_since: ?number,
 *   backed_up_at: ?number, retirement: ?{since: number, successor: ?Home, is_announced: boolean},
 *   traffic: {waiting_syncs: number}, certificate_expires_at: ?number, key_problem: ?string, restored: boolean,
 *   disk: ?{store_bytes: number, counted_bytes: number, quota_bytes: ?number, free_bytes: number, full: boolean},
 *   database: ?{store_bytes: number, processes: number, stalled: boolean}}} Status
 * @typedef {{at: number, backlog: number, accepted: number, forwarded: number, refused: number}} Sample
 *
 * @typedef {{gateway: string, url: ?string, listed: "own" | "followed" | "no", connected: boolean, transport: ?string,
 *   queued: number, waiting_since: ?number, unreachable: boolean, last_error: ?string, detour: ?string, sent: number,
 *   received: number}} Peer
 * @typedef {Home & {scopes: string[]}} Listing
 * @typedef {Listing & {received_at: number}} Application
 * @typedef {{publisher: string, url: ?string, seq: number, gateways: Listing[], signed_twice: ?number}} FollowedList
 * @typedef {{gateway?: ?string, host?: ?string, since?: ?number, reason?: ?string}} Block
 * @typedef {{publisher: string, url: string, signed_at: number, blocks: Block[]}} BlockList
 * @typedef {{own: Listing[], followed: FollowedList[], blocked: string[], blocks: Block[], block_lists: BlockList[],
 *   quotas: Record<string, number>, applications: Application[],
 *   conflicts: {scope: string, holder: string, overruled: string}[]}} Lists
 * @typedef {Record<string, string>} Names
 * @typedef {{blocks: Block[], changed: boolean, cut_off: Names, spared: Names, dropped: number}} Blocked
 * @typedef {{candidate: Home, list: BlockList, cut_off: Names, chosen: Names, waiting: number}} BlockListOffer
 *
 * @typedef {{actor: string, kind: string, name: ?string, handles: string[], unread: number, members: ?number,
 *   suspended: boolean, since: ?number, invite: ?string, quota: Record<string, ?number>}} Resident
 * @typedef {{total: number, residents: Resident[]}} ResidentPage
 * @typedef {{handle: string, actor: string, held_back_until: ?number}} Handle
 * @typedef {{id: string, uses_left: number, expires_at: ?number, agents: number}} Invite
 * @typedef {{id: string, at: number, reporter: string, reason: string, message: string, sent_at: number, sender: string,
 *   sender_name: ?string, sender_is_resident: boolean, sender_home: ?Home, text: ?string}} Report
 *
 * @typedef {{id: string, from: string, to: string, gateway: string, bytes: number, expires_at: number}} Queued
 * @typedef {{id: string, from: string, to: string, state: string, at: number, code: ?string}} Trace
 * @typedef {{at: number, id: ?string, from: ?string, authentic: boolean, to: ?string, gateway: ?string,
 *   address: ?string, outcome: string, code: ?string, detail: ?string, count: number, now: ?Trace}} LogLine
 * @typedef {{who: string, name: ?string, resident: boolean, envelopes: number, refused: number, unvouched: number,
 *   bytes: number}} Rank
 * @typedef {{log_begins_at: ?number, senders: Rank[], gateways: Rank[], addresses: Rank[]}} Ranking
 *
 * @typedef {{at: number, by: string, what: string, failure: ?string}} Action
 * @typedef {{name: string, value: ?string, source: string, waits_for: ?string}} Setting
 */

/**
 * The answer to each order whose answer the console reads.
 * @typedef {{status: Status, whoami: Caller, history: Sample[], names: Names, peers: Peer[], lists: Lists,
 *   locate: Home, fetch_list: {list: {content: {gateways: Listing[]}}}, apply: boolean, block: Blocked,
 *   import_blocks: Blocked, fetch_blocks: BlockListOffer, follow_blocks: Blocked, residents: ResidentPage,
 *   handles: Handle[], invite: {code: string}, invites: Invite[], suspend_invited: string[], reports: Report[],
 *   evidence: string, queued: Queued[], retry: number, drop: number, trace: Trace[], mail_log: LogLine[], top: Ranking,
 *   actions: Action[], accesses: (Caller & {expires_at: number})[], announce: number,
 *   settings: {settings: Setting[], problem: ?string}, reload: {applied: string[], needs_restart: string[]},
 *   retire: {handles_passed: number, told: number}}} Answers
 */

/**
 * A page's `tools` appear at once, and stay if its `content` fails. A costly page is loaded only on request.
 * @typedef {import("./elements.js").Child} Child
 * @typedef {{title: string, isCostly?: boolean, tools: (status: Status) => Child[],
 *   content: (status: Status) => Promise<Child[]>}} Page
 */

export {};
