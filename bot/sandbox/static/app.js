// The window: who you are, which channel and thread are open, and what is unread.

import { blocks } from "./blocks.js";
import { $, fill, h, reconcile } from "./dom.js";
import { avatar, drawMessage } from "./message.js";
import { drawModal } from "./modal.js";
import { act, watch, world } from "./session.js";

const HOME = "home";
const narrow = matchMedia("(max-width: 760px)");
const place = { channel: null, thread: null };
const read = new Set();
let awaitingReply = null; // The message just sent or pressed, whose thread opens at its next reply.

const readKey = (message) => `${world.me} ${message.channel} ${message.ts}`;
const isUnread = (message) => message.user !== world.me && !read.has(readKey(message));
const repliesTo = (ts) => world.messages.filter((message) => message.thread_ts === ts);
const current = () => world.channels.find((channel) => channel.id === place.channel);
const dm = () => world.channels.find((channel) => channel.is_im);
const botName = () => world.people[world.bot].name;
const titleOf = (channel) => (channel.is_im ? botName() : `#${channel.name}`);

function go(channel, thread = null) {
  Object.assign(place, { channel, thread });
  awaitingReply = null;
  document.body.classList.remove("menu-open");
  if (channel === HOME) act("home");
  draw();
}

function followLink(href) {
  const url = new URL(href);
  const [, channel, seconds, micros] = url.pathname.match(/^\/archives\/(\w+)\/p(?:(\d+)(\d{6}))?$/) ?? [];
  if (url.origin !== location.origin || !channel) return false;
  go(channel, url.searchParams.get("thread_ts") ?? (seconds ? `${seconds}.${micros}` : null));
  return true;
}

function draw() {
  if (place.channel !== HOME && !current()) {
    // A DM belongs to one person, so after a switch it is the new person's that opens.
    Object.assign(place, { channel: (place.channel?.startsWith("D") ? dm() : world.channels[0]).id, thread: null });
  }
  if (awaitingReply && repliesTo(awaitingReply.ts).length > awaitingReply.replies) [place.thread, awaitingReply] = [awaitingReply.ts, null];
  const here = world.messages.filter((message) => message.channel === place.channel);
  const inChannel = here.filter((message) => !message.thread_ts || message.subtype === "thread_broadcast");
  const inThread = place.thread ? here.filter((message) => [message.ts, message.thread_ts].includes(place.thread)) : [];
  for (const message of [...inChannel, ...inThread]) read.add(readKey(message));

  drawTop();
  drawSidebar();
  $("#thread").hidden = !inThread.length;
  $("#channel .composer").hidden = $("#suggestions").hidden = place.channel === HOME;
  if (place.channel === HOME) drawHome();
  else drawChannel(inChannel);
  drawList($("#thread .messages"), place.thread, inThread.map((message) => [[world.me, message], () => drawMessage(message, null)]));
  drawModal(world.modal);
}

function drawTop() {
  $("#banner").textContent = world.banner;
  $("#banner").hidden = !world.banner;
  $("#connection").textContent = world.connected ? "" : "The bot is not connected";
  const people = Object.entries(world.people).filter(([, person]) => !person.bot && !person.deleted);
  reconcile($("#person"), people.map(([id, { name, role }]) => [[id, role], () => h("option", { value: id, "data-name": name }, `${name} · ${role}`)]));
  $("#person").value = document.body.dataset.me = world.me;
  fill($("#my-avatar"), avatar(world.me));
}

function drawSidebar() {
  const heading = (text) => [text, () => h("h2", {}, text)];
  const entry = (id, name, icon) => {
    const unread = world.messages.filter((message) => message.channel === id && isUnread(message)).length;
    const properties = { type: "button", "data-name": name, "aria-current": id === place.channel, onclick: () => go(id) };
    return [
      [id, unread, id === place.channel],
      () => h(`button.${unread ? "unread" : ""}`, properties, h("i", {}, icon), h("span", {}, name), unread > 0 && h("b.badge", {}, String(unread))),
    ];
  };
  reconcile($("#sidebar"), [
    heading("Channels"),
    ...world.channels.filter((channel) => !channel.is_im).map((channel) => entry(channel.id, channel.name, "#")),
    heading("Apps"),
    entry(dm().id, botName(), avatar(world.bot)),
    entry(HOME, "App Home", "⌂"),
  ]);
  $("#menu").classList.toggle("unread", world.messages.some((message) => message.channel !== place.channel && isUnread(message)));
}

function drawHome() {
  $("#channel-name").textContent = botName();
  $("#channel-note").textContent = "Home";
  const content = () => (world.home ? blocks(world.home.blocks, { view: world.home.id }) : h("p.empty", {}, "Nothing has been published here yet."));
  reconcile($("#channel .messages"), [[[HOME, world.me, world.home?.hash], () => h("div.home", {}, content())]]);
  $("#channel .messages").showing = HOME;
}

function drawChannel(messages) {
  const channel = current();
  const title = titleOf(channel);
  const absent = channel.is_member === false && `${botName()} is not in this channel`;
  $("#channel-name").textContent = $("#thread-note").textContent = title;
  $("#channel-note").textContent = absent || (channel.is_ext_shared ? "Shared with another company" : "");
  $("#channel textarea").placeholder = `Message ${title}`;
  const suggestions = world.suggestions.map((text) => (channel.is_im ? text.replace(`@${botName()} `, "") : text));
  reconcile($("#suggestions"), suggestions.map((text) => [text, () => h("button", { type: "button", onclick: () => suggest(text) }, text)]));
  const hint = channel.is_im ? "Type a request." : `Mention @${botName()} or type ${world.command}.`;
  const items = messages.map((message) => {
    const replies = repliesTo(message.ts);
    const thread = {
      count: replies.length,
      authors: [...new Set(replies.map((reply) => reply.user))].slice(0, 4),
      last: replies.at(-1)?.ts,
      unread: replies.filter(isUnread).length,
    };
    return [[world.me, message, thread], () => drawMessage(message, thread, () => go(channel.id, message.thread_ts ?? message.ts))];
  });
  const start = () => h("p.empty", {}, h("strong", {}, title), absent ? `${absent}.` : hint);
  drawList($("#channel .messages"), channel.id, [[[channel.id], start], ...items]);
}

function drawList(list, showing, items) {
  if (list.showing !== showing) Object.assign(list, { showing, pinned: true });
  reconcile(list, items);
  keepAtEnd(list);
}

function keepAtEnd(list) {
  if (list.pinned && list.showing !== HOME) list.scrollTop = list.lastTop = list.scrollHeight - list.clientHeight;
}

function suggest(text) {
  const box = $("#channel textarea");
  box.value = text;
  box.focus();
}

function wirePane(pane, threadOf) {
  const [list, form, box] = [".messages", "form", "textarea"].map((selector) => pane.querySelector(selector));
  // Only scrolling up lets go of the end: a picture that loads late also leaves a gap below.
  list.onscroll = () => {
    const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
    list.pinned = atEnd || (list.pinned && list.scrollTop >= list.lastTop - 1);
    list.lastTop = list.scrollTop;
  };
  const sizes = new ResizeObserver(() => keepAtEnd(list));
  sizes.observe(list);
  new MutationObserver((changes) => {
    for (const { addedNodes, removedNodes } of changes) {
      removedNodes.forEach((node) => sizes.unobserve(node));
      addedNodes.forEach((node) => sizes.observe(node));
    }
  }).observe(list, { childList: true });

  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const [text, thread, channel] = [box.value, threadOf(), place.channel];
    if (!text.trim()) return;
    box.value = "";
    list.pinned = true;
    const sent = await act("say", { channel, text, thread });
    if (!sent) box.value ||= text;
    else if (!thread && channel === place.channel) awaitingReply = { ts: sent.ts, replies: 0 };
    draw();
  };
}

function become(user, opened) {
  sessionStorage.setItem("user", user);
  const changed = () => {
    if (!opened?.()) draw();
    opened = null;
  };
  watch(user, changed, () => ($("#connection").textContent = "The sandbox has stopped. Start it and reload."));
}

wirePane($("#channel"), () => null);
wirePane($("#thread"), () => place.thread);
$("#person").onchange = ({ target }) => become(target.value, () => place.channel === HOME && go(HOME));
$("#close-thread").onclick = () => go(place.channel);
$("#menu").onclick = () => document.body.classList.toggle("menu-open");
$("#overlay").onclick = ({ target, currentTarget }) => target === currentTarget && target.close();
narrow.onchange = () => document.body.classList.remove("menu-open");
document.addEventListener("click", (event) => {
  const href = event.target.closest("a[href]")?.href;
  if (href && followLink(href)) event.preventDefault();
  const ts = event.target.closest("#channel .button")?.closest(".message")?.dataset.ts;
  if (ts) awaitingReply = { ts, replies: repliesTo(ts).length };
  if (!event.target.closest("#menu, #sidebar")) document.body.classList.remove("menu-open");
});
become(sessionStorage.getItem("user") ?? "", () => followLink(location.href));
