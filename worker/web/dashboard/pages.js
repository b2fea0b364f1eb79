// The page and what it shows are in the address, after the #, so that links, bookmarks and the back button work.

import { empty, html, theirs } from "./elements.js";

const PAGES = [...document.querySelectorAll("[data-page]")];

const addressOf = (page, parameters) => `#${page}?${new URLSearchParams(parameters)}`;

export function currentPage() {
  const names = PAGES.map((page) => page.dataset.page);
  return names.find((name) => name === location.hash.slice(1).split("?")[0]) ?? names[0];
}

const currentParameters = () => Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));

// `openers` has a function for each page, which gets the address's parameters.
export function followAddress(openers) {
  function open() {
    const name = currentPage();
    for (const page of PAGES) page.hidden = page.dataset.page !== name;
    for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
    openers[name](currentParameters());
  }
  addEventListener("hashchange", open);
  open();
}

// Sending a form again, unchanged, asks again.
export function submitsTo(form, page) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const address = addressOf(page, new FormData(form));
    if (address === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = address;
  });
}

export const link = (page, parameters, ...children) => html("a", { href: addressOf(page, parameters) }, children);

export const itemLink = ({ item_id, title }, parameters = {}) =>
  link("items", { ...parameters, item: item_id }, theirs(title || item_id));

export const itemList = (items, nothing, parameters) =>
  items?.length ? html("ol", {}, items.map((item) => html("li", {}, itemLink(item, parameters)))) : empty(nothing);
