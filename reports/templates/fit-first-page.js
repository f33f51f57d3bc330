// Makes page 1 fit its paper, which is `room` pixels high. Exceptions give way last.
globalThis.fitFirstPage = (room) => {
  const page = document.querySelector(".first");
  const others = document.getElementById("filtered");
  // Browsers differ in whether an element's own size takes in its zoom.
  const fits = () => others.getBoundingClientRect().top + scrollY <= room;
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

  /** Takes from the longest list until the page fits. */
  function trim(among, fewest) {
    while (!fits()) {
      const [longest] = among.filter(({ shown }) => shown > fewest).sort((a, b) => b.shown - a.shown);
      if (!longest) return false;
      show(longest, longest.shown - 1);
    }
    return true;
  }

  let zoom = 100;
  function shrinkTo(percent) {
    while (zoom > percent && !fits()) page.style.zoom = --zoom / 100;
    return fits();
  }

  function moveTheGates() {
    others.prepend(page.querySelector(".ladder"));
    for (const list of lists) show(list, list.items.length);
    return fits();
  }

  const lesser = lists.filter(({ name }) => name !== "exceptions");
  page.classList.toggle("crowded", !fits());
  const steps = [
    () => shrinkTo(90),
    () => trim(lesser, 8),
    moveTheGates,
    () => trim(lesser, 3),
    () => shrinkTo(75),
    () => trim(lists, 1),
    () => shrinkTo(40),
  ];
  steps.some((step) => step());
  // Taking from one list may have left room for the shorter lines of another.
  for (const list of lists) {
    while (list.shown < list.items.length && fits()) show(list, list.shown + 1);
    if (!fits()) show(list, list.shown - 1);
  }
  for (const { name, rest } of lists)
    document.querySelector(`[data-rest-of="${name}"]`)?.toggleAttribute("hidden", rest.hidden);
};
