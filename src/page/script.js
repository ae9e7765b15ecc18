let hue = 50;
document.querySelector("main").addEventListener("click", ({ target }) => {
  if (target.matches("h2")) {
    target.parentElement.classList.toggle("folded");
  } else if (target.matches("b")) {
    const marks = !target.classList.contains("marked");
    for (const other of document.querySelectorAll("b")) {
      if (other.dataset.name === target.dataset.name) {
        other.classList.toggle("marked", marks);
        other.style.setProperty("--hue", hue);
      }
    }
    hue += marks ? 137 : 0;
  }
});
