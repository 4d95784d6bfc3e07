//! Built layers, names and collection.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::common::*;

fn build(bench: &Bench, recipe: &str, content: &str) -> String {
    let draft = bench.depot.draft().unwrap();
    for folder in ["upper", "t", "work/work"] {
        fs::create_dir_all(draft.path().join(folder)).unwrap();
    }
    fs::write(draft.path().join("upper/f"), content).unwrap();
    bench.depot.commit(draft, "upper", recipe).unwrap()
}

/// Another test's child may have a copy of a hold, between its fork and its exec.
pub(crate) fn collect(
    bench: &Bench,
    ids: &[String],
    layers: &[String],
    dry_run: bool,
) -> Vec<String> {
    let began = Instant::now();
    while cofferdam_store::Lock::try_take(&bench.path("depot/hold"))
        .unwrap()
        .is_none()
    {
        assert!(began.elapsed() < Duration::from_secs(60));
    }
    loop {
        let gone = bench.depot.collect(ids, layers, dry_run).unwrap();
        if !gone.is_empty() || began.elapsed() > Duration::from_millis(500) {
            return gone;
        }
    }
}

#[test]
fn a_built_layer_is_found_by_its_recipe() {
    let (bench, recipe) = (Bench::new(), "a/b\n".repeat(1000));
    let depot = &bench.depot;
    assert_eq!(depot.layer(&recipe), None);
    let (first, second) = (build(&bench, &recipe, "1"), build(&bench, &recipe, "2"));
    assert_eq!(depot.layer(&recipe).as_ref(), Some(&second));
    assert_eq!(
        [&first, &second].map(|key| bench.read(key, "f")),
        ["1", "2"]
    );
    assert_eq!(bench.count(&format!("layers/{first}")), 1);

    let add = |config, key: &str| depot.add(config, vec![key.to_owned()]);
    let id = add(json!({}), &first).unwrap().id;
    assert_eq!(add(json!({}), &first).unwrap().id, id);
    assert_ne!(add(json!({}), &second).unwrap().id, id);
    assert_ne!(add(json!({ "a": 1 }), &first).unwrap().id, id);
    assert_eq!(code(add(json!({}), "../drafts")), "layer_missing");
    assert_eq!(code(depot.tag(&id, "No Name")), "image_name_invalid");
    assert_eq!(
        code(depot.tag(&id, &format!("a@{id}"))),
        "image_name_invalid"
    );
    assert_eq!(code(depot.tag(&digest(b""), "a")), "image_not_found");
    for folder in ["..", "", "missing", "/tmp"] {
        assert!(depot.commit(depot.draft().unwrap(), folder, "").is_err());
    }
    assert_eq!(bench.count("drafts"), 0);
}

#[test]
fn only_what_nothing_needs_is_collected() {
    let bench = Bench::new();
    let depot = &bench.depot;
    assert!(depot.collect(&[], &[], false).unwrap().is_empty());
    let base = bench
        .import(&saved(&[&tar(&[("a", "1")])]), "base")
        .unwrap();
    let [top, used, loose] = ["top", "used", "loose"].map(|recipe| build(&bench, recipe, ""));
    let built = depot
        .add(json!({}), vec![base.layers[0].clone(), top.clone()])
        .unwrap();
    depot.tag(&built.id, "built").unwrap();
    depot.untag("base").unwrap();
    depot.untag("never-there").unwrap();

    let hold = depot.hold().unwrap();
    assert!(depot.collect(&[], &[], false).unwrap().is_empty());
    drop(hold);
    let used = [used];
    for dry_run in [true, false] {
        let gone = collect(&bench, &[], &used, dry_run);
        assert_eq!(gone, [base.id.clone(), format!("layers/{loose}")]);
        assert_eq!(depot.layer("loose").is_some(), dry_run);
        assert_eq!(depot.find(&base.id).unwrap().is_some(), dry_run);
    }
    depot.untag("built").unwrap();
    assert_eq!(
        collect(&bench, &[built.id], &[], false),
        [format!("layers/{}", used[0])]
    );
    assert_eq!(depot.layer("top"), Some(top));
    assert_eq!(collect(&bench, &[], &[], false).len(), 3);
    for folder in ["drafts", "images", "layers", "locks", "recipes", "trash"] {
        assert_eq!(bench.count(folder), 0, "{folder}");
    }
}
