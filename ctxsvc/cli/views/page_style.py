"""The style sheet of the page that `select --html` writes."""

STYLE = """
:root {
  color-scheme: light dark;
  --page: #fbfbfa; --card: #fff; --ink: #1d2125; --soft: #5c6570; --line: #dfe2e6;
  --blue: #2563c9; --green: #157a4a; --amber: #a35f00; --violet: #7c4dcc; --slate: #56657a;
  --pink: #b8397f; --teal: #0b7f8c; --faint: #c6ccd4; --empty: #eceef1;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #14171a; --card: #1c2025; --ink: #e4e7eb; --soft: #9aa4b0; --line: #30363d;
    --blue: #6ea3f7; --green: #4cc38a; --amber: #e5a83c; --violet: #b392f0; --slate: #8796ab;
    --pink: #ec84bb; --teal: #4cc3d0; --faint: #49515c; --empty: #252a31;
  }
}
.fixed { --colour: var(--slate); }
.required { --colour: var(--blue); }
.kept { --colour: var(--green); }
.shortened { --colour: var(--amber); }
.summarized, .added { --colour: var(--violet); }
.dropped, .reserve { --colour: var(--faint); }
.note { --colour: var(--pink); }
.recalled { --colour: var(--teal); }
.free { --colour: var(--empty); }

* { box-sizing: border-box; }
body {
  max-width: 60rem; margin: 0 auto; padding: 2rem 1rem 4rem;
  background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums;
  overflow-wrap: anywhere;
}
h1 { margin: 0 0 .5rem; font-size: 1.6rem; line-height: 1.25; }
h2 { margin: 2rem 0 .6rem; font-size: 1.05rem; }
h2 small { margin-left: .4rem; }
h3 { margin: .6rem 0 0; font-size: .8rem; color: var(--colour); }
small, dt, .index, .cost, .why, .score { color: var(--soft); font-size: .85rem; font-weight: 400; }
dl, .legend, .filters { display: flex; flex-wrap: wrap; gap: .3rem 1.5rem; margin: .6rem 0; }
dl div { display: flex; align-items: baseline; gap: .45rem; }
dt { flex: none; }
dd { margin: 0; unicode-bidi: isolate; }
.warning { padding: .5rem .8rem; border: 1px solid var(--amber); border-radius: 6px; }
.warning::before { content: "Warning: "; color: var(--amber); font-weight: 600; }

.bar { display: block; width: 100%; height: 1.75rem; border-radius: 6px; background: var(--empty); }
rect { fill: var(--colour); }
ul, ol { padding: 0; list-style: none; }
.legend li::before {
  content: ""; display: inline-block; width: .75rem; height: .75rem; margin-right: .4rem;
  border: 1px solid var(--line); border-radius: 3px; background: var(--colour);
}
label, summary { cursor: pointer; }
input { margin: 0 .4rem 0 0; vertical-align: -2px; accent-color: var(--colour); }
body:has(#kept:not(:checked)) ol .kept,
body:has(#shortened:not(:checked)) ol .shortened,
body:has(#summarized:not(:checked)) ol .summarized,
body:has(#dropped:not(:checked)) ol .dropped { display: none; }

ol li {
  margin: .4rem 0; padding: .5rem .8rem; background: var(--card);
  border: 1px solid var(--line); border-left: 4px solid var(--colour); border-radius: 6px;
  break-inside: avoid;
}
ol .dropped, ol .summarized { background: none; color: var(--soft); }
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 .7rem; }
.role { font-weight: 600; }
.why b { margin-right: .3rem; color: var(--colour); }
.dropped .why b { color: inherit; }
.cost { margin-left: auto; }
.text, .score { margin: .2rem 0 0; }
.text { display: block; overflow: hidden; white-space: pre-wrap; unicode-bidi: plaintext; }
summary { display: block; }
summary::after { content: "Show all"; color: var(--blue); font-size: .85rem; }
[open] summary::after { content: "Show less"; }
[open] summary .text { display: none; }
@media (max-width: 36rem) { .why { order: 1; flex-basis: 100%; } }
"""
