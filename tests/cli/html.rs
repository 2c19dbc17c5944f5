//! The HTML report, in a real browser.

use crate::support::{BRIEF, Place, has};

/// Presses every button, and writes into the page what a reader would find.
const PROBE: &str = "<script>
const saved = [];
URL.createObjectURL = blob => { saved.push(blob); return '#'; };
HTMLAnchorElement.prototype.click = () => {};
document.querySelectorAll('button').forEach(button => button.click());
Promise.all(saved.map(blob => blob.text())).then(files => {
  const whole = files.map(file => new DOMParser().parseFromString(file, 'image/svg+xml'))
    .filter(file => file.documentElement.nodeName == 'svg' && file.querySelector('style') && !file.querySelector('parsererror'));
  document.body.textContent = JSON.stringify({
    titles: [...document.querySelectorAll('figure > svg')].map(plot => plot.getAttribute('aria-label')),
    saved: whole.length, answer: document.querySelector('h1').textContent, text: document.body.textContent.includes('To repeat it'),
    foreign: document.querySelectorAll('img, b, a, iframe, link').length, scripts: document.scripts.length,
    overflow: document.documentElement.scrollWidth - innerWidth, paper: getComputedStyle(document.body).backgroundColor,
    broken: /NaN|inf/.test([...document.querySelectorAll('svg path')].map(path => path.getAttribute('d')).join()),
  }).replaceAll('<', '(').replaceAll('>', ')');
});
</script>";

fn open(place: &Place, page: &str, flags: &str) -> serde_json::Value {
    place.write("page.html", page.replace("</body>", &format!("{PROBE}</body>")));
    let sandbox = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    let quiet = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let command = format!(
        "chromium {sandbox} {quiet} --user-data-dir=browser --virtual-time-budget=5000 {flags} --dump-dom file://$PWD/page.html"
    );
    let shown = place.sh(&command).expect(0).stdout;
    serde_json::from_str(shown.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0.trim()).unwrap()
}

#[test]
fn a_run_has_every_plot_and_its_names_stay_text() {
    if !has("chromium") {
        return;
    }
    let (place, name) = (Place::in_memory(), "</style><img src=x onerror=alert(1)><b>");
    let run = format!(
        "abperf run fileio {BRIEF} --set dir=data --set size=1m --sweep threads=1,2 -b 'name={name}' -b block=512 --rounds 6"
    );
    let page = place.sh(&format!("{run} --set profile=true --format html")).expect(0).stdout;
    let (light, dark) =
        (open(&place, &page, "--window-size=500,800"), open(&place, &page, "--blink-settings=preferredColorScheme=0"));
    let titles: Vec<&str> = light["titles"].as_array().unwrap().iter().map(|title| title.as_str().unwrap()).collect();
    for wanted in [
        "Ratio to",
        "bytes/s by threads",
        "quartiles",
        "Rounds in order",
        "read latency: density",
        "read latency: tail",
    ] {
        assert!(titles.iter().any(|title| title.contains(wanted)), "{wanted} in {titles:?}");
    }
    assert!(light["saved"] == titles.len() && light["text"] == true && light["broken"] == false, "{light}");
    assert!(light["foreign"] == 0 && light["scripts"] == 2 && light["overflow"].as_i64() <= Some(0), "{light}");
    assert!(
        light["answer"].as_str().unwrap().contains("(/style)(img src=x") && light["paper"] != dark["paper"],
        "{light}"
    );
    assert!(!page.contains("http://") || page.split("http://").skip(1).all(|rest| rest.starts_with("www.w3.org")));
}

#[test]
fn imported_results_have_a_page_too() {
    if has("chromium") {
        let place = Place::new();
        let table = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/published/sysbench-i3.csv");
        let page =
            place.sh(&format!("abperf compare '{table}' --by clients --metric qps --format html")).expect(0).stdout;
        let seen = open(&place, &page, "");
        assert!(seen["saved"] == 1 + 48 + 16 + 48 && seen["broken"] == false, "{seen}");
    }
}
