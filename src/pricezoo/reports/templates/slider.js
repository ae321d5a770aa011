const subjects = JSON.parse(document.getElementById("stops").textContent);
const [slider, chooser] = ["slider", "subject"].map((id) => document.getElementById(id));

function show() {
  const [label, ...estimates] = subjects[chooser.selectedIndex].stops[slider.value];
  document.getElementById("price").textContent = label;
  slider.setAttribute("aria-valuetext", label);
  document.querySelectorAll(".card").forEach((card, place) => {
    [card.querySelector("strong").textContent, card.querySelector("small").textContent] = estimates[place];
  });
}

function choose() {
  slider.value = subjects[chooser.selectedIndex].start;
  show();
}

slider.addEventListener("input", show);
chooser.addEventListener("change", choose);
choose();
