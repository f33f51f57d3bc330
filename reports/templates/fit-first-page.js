// Makes page 1 fit its paper, which is `room` pixels high. Exceptions give way last.
globalThis.fitFirstPage = (room) => {
  const page = document.querySelector(".first");
  const height = () => page.getBoundingClientRect().height;
  const lists = [...page.querySelectorAll("[data-list]")].map((list) => {
    const rest = list.querySelector(".rest");
    const items = [...list.children].filter((item) => item !== rest);
    return {
      name: list.dataset.list,
      rest,
      items,
      shown: items.length,
      beyond: Number(rest.querySelector("span").textContent),
    };
  });

  function show(list, shown) {
    list.shown = shown;
    for (const [at, item] of list.items.entries()) item.hidden = at >= shown;
    const more = list.items.length - shown + list.beyond;
    list.rest.hidden = !more;
    list.rest.querySelector("span").textContent = more;
  }

  /** Takes from the longest list until the page is low enough. */
  function trim(among, fewest, most) {
    while (height() > most) {
      const [longest] = among.filter(({ shown }) => shown > fewest).sort((a, b) => b.shown - a.shown);
      if (!longest) return false;
      show(longest, longest.shown - 1);
    }
    return true;
  }

  const SMALLEST_ZOOM = 0.8;
  const others = lists.filter(({ name }) => name !== "exceptions");
  if (!trim(others, 4, room)) {
    page.after(page.querySelector(".ladder"));
    for (const list of others) show(list, list.items.length);
    if (!trim(others, 2, room)) trim(lists, 2, room / SMALLEST_ZOOM);
  }
  // Taking from one list may have left room for a short line of another.
  for (const list of lists) {
    const [before, most] = [list.shown, Math.max(room, height())];
    show(list, Math.min(before + 1, list.items.length));
    if (height() > most) show(list, before);
  }
  page.style.zoom = Math.min(1, room / height());
  for (const { name, rest } of lists)
    document.querySelector(`[data-rest-of="${name}"]`)?.toggleAttribute("hidden", rest.hidden);
};
