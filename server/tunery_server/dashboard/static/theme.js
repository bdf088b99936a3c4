// Light or dark. It is no module, so that it runs before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const other = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");

  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? systemTheme();
    const button = document.getElementById("theme");
    if (button) button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
    dispatchEvent(new Event("theme"));
  };

  apply();
  system.addEventListener("change", apply);
  addEventListener("DOMContentLoaded", () => {
    apply();
    document.getElementById("theme").addEventListener("click", () => {
      if (other() === systemTheme()) localStorage.removeItem("theme");
      else localStorage.setItem("theme", other());
      apply();
    });
  });
}
