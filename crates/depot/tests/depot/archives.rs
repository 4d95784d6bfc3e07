//! Saved images, sound and hostile.

use std::fs;

use serde_json::json;

use crate::common::*;

#[test]
fn a_saved_image_is_found_by_each_of_its_names() {
    let bench = Bench::new();
    assert_eq!(bench.depot.find("app").unwrap(), None);
    assert!(bench.depot.list().unwrap().is_empty() && !bench.path("depot").exists());
    let layers: [&[u8]; 2] = [&tar(&[("a", "1")]), &tar(&[("b", "2")])];
    let import =
        |progress: &dyn Fn(u64, u64)| bench.depot.import(&mut &*saved(&layers), "app", progress);
    let image = with_progress(import).unwrap();
    assert_eq!(image.id, digest(&config(&layers)));
    assert_eq!(image.tags, ["app:latest"]);
    assert_eq!(bench.read(&image.layers[1], "b"), "2");
    for name in [
        "docker.io/library/app",
        &image.id,
        &image.id[7..],
        &image.id[7..19],
    ] {
        assert_eq!(bench.depot.find(name).unwrap().as_ref(), Some(&image));
    }
    for name in ["claimed:1", "app:2", &image.id[7..18], "../index", ""] {
        assert_eq!(bench.depot.find(name).unwrap(), None, "{name}");
    }
    bench.import(&gzip(&saved(&layers)), "").unwrap();
    assert_eq!(bench.unpacks(), 2);
}

#[test]
fn a_layer_that_is_there_twice_counts_where_it_is_highest() {
    let (bench, a, b) = (Bench::new(), tar(&[("f", "a")]), tar(&[("f", "b")]));
    let manifest = json!([
        { "Config": "c", "RepoTags": ["docker.io/library/app:1"], "Layers": ["a", "b", "x/again"] },
        { "Config": "none", "RepoTags": null, "Layers": [] },
    ]);
    let archive = tar(&[
        ("./manifest.json", manifest.to_string().as_bytes()),
        ("x/again", b"->../a"),
        ("c", &config(&[&a, &b, &a])),
        ("a", &a),
        ("b", &b),
    ]);
    assert_eq!(code(bench.import(&archive, "other")), "image_invalid");
    let image = bench.import(&archive, "app:1").unwrap();
    assert_eq!(
        Vec::from_iter(image.layers.iter().map(|key| bench.read(key, "f"))),
        ["b", "a"]
    );
}

#[test]
fn an_oci_archive_is_read_once_while_it_is_unchanged() {
    let (bench, a, b) = (Bench::new(), tar(&[("a", "1")]), tar(&[("b", "2")]));
    let (config, blobs) = (config(&[&a, &b]), [gzip(&a), zstd(&b)]);
    let manifest = manifest(&config, &[&blobs[0], &blobs[1]]);
    let index = json!({ "manifests": [descriptor("manifest.v1+json", &manifest)] });
    let named = |blob: &Vec<u8>| (format!("blobs/sha256/{}", &digest(blob)[7..]), blob.clone());
    let mut files = Vec::from_iter(blobs.iter().chain([&config, &manifest]).map(named));
    files.push(("index.json".into(), index.to_string().into()));
    let (file, depot) = (bench.path("image.tar"), &bench.depot);
    let reference = format!("oci-archive:{}", file.display());
    assert!(
        depot
            .pull(&reference, None, QUIET)
            .unwrap_err()
            .is_not_found()
    );

    fs::write(&file, tar(&files)).unwrap();
    let image = depot.pull(&reference, None, QUIET).unwrap();
    assert_eq!(bench.read(&image.layers[1], "b"), "2");
    assert_eq!(depot.find(&reference).unwrap().unwrap(), image);
    assert_eq!(
        depot
            .pull(&reference, None, &|_, _| panic!("it is read again"))
            .unwrap(),
        image
    );

    fs::write(&file, saved(&[&a])).unwrap();
    assert_eq!(depot.find(&reference).unwrap(), None);
    assert_eq!(
        depot.pull(&reference, None, QUIET).unwrap().layers,
        image.layers[..1]
    );
}

#[test]
fn a_hostile_archive_leaves_nothing() {
    let (bench, layer) = (Bench::new(), tar(&[("a", "1")]));
    // The very layer that is asked for, so a reader that followed the path would succeed.
    let outside = bench.path("outside.tar").display().to_string();
    fs::write(&outside, &layer).unwrap();
    let with = |config: &[u8], path: &str, content: &[u8]| {
        let manifest = json!([{ "Config": "c", "Layers": [path] }]).to_string();
        tar(&[
            ("manifest.json", manifest.as_bytes()),
            ("c", config),
            ("l", content),
        ])
    };
    let sound = config(&[&layer]);
    let windows = String::from_utf8_lossy(&sound).replace("linux", "windows");
    let endless = [layer.clone(), vec![0; 20 << 20]].concat();
    let huge_window = b"\x28\xb5\x2f\xfd\x00\xf0\x01\x00\x00";
    for (at, (archive, expected)) in [
        (with(&sound, &outside, b""), "image_invalid"),
        (with(&sound, "../../../outside.tar", b""), "image_invalid"),
        (
            with(&sound, "l", format!("->{outside}").as_bytes()),
            "image_invalid",
        ),
        (with(&sound, "l", b"->l"), "image_invalid"),
        (
            with(&sound, "l", &tar(&[("a", "2")])),
            "image_digest_mismatch",
        ),
        (
            with(&sound, "l", &[&layer[..], b"more"].concat()),
            "image_digest_mismatch",
        ),
        (with(&sound, "l", &gzip(&layer)[..30]), "image_invalid"),
        (with(&sound, "l", huge_window), "image_invalid"),
        (with(&config(&[]), "l", &layer), "image_invalid"),
        (with(windows.as_bytes(), "l", &layer), "image_platform"),
        (with(&vec![b' '; 9 << 20], "l", &layer), "image_invalid"),
        (saved(&[&endless]), "image_invalid"),
        (saved(&[&tar(&[("../up", "x")])]), "layer_failed"),
        (saved(&[&layer[..]; 129]), "image_invalid"),
        (saved(&[&layer])[..700].to_vec(), "image_invalid"),
        (b"no archive".repeat(100), "image_invalid"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(code(bench.import(&archive, "app")), expected, "case {at}");
        assert_eq!(
            ["layers", "drafts", "images"].map(|it| bench.count(it)),
            [0; 3]
        );
    }
    bench.import(&with(&sound, "l", &layer), "app").unwrap();
}
