use std::collections::BTreeMap;

use kpmu::Error;
use kpmu::backend::i915::{Family, I915, Platform};
use kpmu::hal::gpu::Engine;
use kpmu::model::i915::Chip;

use crate::bench::*;

/// Ids in hexadecimal, with the choices for a position in braces.
const IDS: [(Family, &str); 11] = [
    (Family::SandyBridge, "010{2,6,A} 011{2,6} 012{2,6}"),
    (Family::IvyBridge, "01{5,6}{2,6,A}"),
    (Family::Valleyview, "0F3{0,1,2,3}"),
    (Family::Haswell, "{04,0A,0C,0D}{0,1,2}{2,6,A,B,E}"),
    (Family::Broadwell, "16{0,1,2,3}{2,6,A,B,D,E}"),
    (Family::Cherryview, "22B{0,1,2,3}"),
    (
        Family::Gen9,
        "190{2,6,A,B,E} 191{2,3,5,6,7,A,B,D,E} 192{1,3,6,7,A,B,D} 193{2,A,B,D}",
    ),
    (
        Family::Gen9,
        "590{2,6,8,A,B,E} 591{2,3,5,6,7,A,B,C,D,E} 592{1,3,6,7} 593B 87C0 87CA",
    ),
    (
        Family::Gen9,
        "3E9{0,1,2,3,4,6,8,9,A,B,C} 3EA{0,1,2,3,4,5,6,7,8,9}",
    ),
    (
        Family::Gen9,
        "9B21 9B41 9BA{2,4,5,8,A,C} 9BC{2,4,5,6,8,A,C} 9BE6 9BF6",
    ),
    (Family::Gen9Lp, "0A84 1A84 1A85 5A84 5A85 3184 3185"),
];

const WITH_VCS1: &str =
    "162{2,6,A,B,D,E} 192{3,6,7,A,B,D} 193{2,A,B,D} 592{3,6,7} 593B 3EA{2,5,6,7,8}";

fn expand(patterns: &str) -> Vec<u16> {
    let one = |pattern: &str| match pattern.split_once('{') {
        None => vec![u16::from_str_radix(pattern, 16).unwrap()],
        Some((head, rest)) => {
            let (choices, tail) = rest.split_once('}').unwrap();
            let each = |choice| expand(&format!("{head}{choice}{tail}"));
            choices.split(',').flat_map(each).collect()
        }
    };
    patterns.split(' ').flat_map(one).collect()
}

#[test]
fn every_id_has_its_family_and_engines_and_no_other_is_known() {
    let of_family = |&(family, ids)| expand(ids).into_iter().map(move |id| (id, family));
    let families: BTreeMap<_, _> = IDS.iter().flat_map(of_family).collect();
    for id in 0..=u16::MAX {
        let platform = Platform::identify(0x8086, id).ok();
        let family = families.get(&id).copied();
        assert_eq!(platform.map(|p| p.family()), family, "{id:04x}");
        let (Some(platform), Some(family)) = (platform, family) else {
            continue;
        };
        let has_vecs0 = !matches!(
            family,
            Family::SandyBridge | Family::IvyBridge | Family::Valleyview
        );
        use Engine::{Bcs0, Rcs0, Vcs0, Vcs1, Vcs2, Vecs0};
        let engines = [Rcs0, Bcs0, Vcs0, Vecs0, Vcs1, Vcs2].map(|e| platform.has_engine(e));
        let has_vcs1 = expand(WITH_VCS1).contains(&id);
        let expected = [true, true, true, has_vecs0, has_vcs1, false];
        assert_eq!(engines, expected, "{id:04x}");
    }
}

#[test]
fn look_alike_ids_are_told_apart() {
    let family = Platform::identify(0x8086, 0x0a84).map(|platform| platform.family());
    assert_eq!(family, Ok(Family::Gen9Lp));
    let mut bench = Bench::on(Chip::Skylake, Platform::identify(0x8086, 0x1921).unwrap());
    assert!(matches!(bench.init(0x2010), Err(Error::NoDevice(_))));
}

#[test]
fn another_vendors_device_is_absent() {
    assert!(Platform::identify(0x1234, 0x0a16).is_err_and(Error::is_absent));
}

#[test]
fn gen2_and_impossible_engines_are_refused_without_an_access() {
    let rig = Rig::new(Chip::Gen3);
    let probe = |platform| I915::probe(&rig.gpu(platform)).err();
    let gen2 = probe(Platform::new(Family::Gen2));
    assert!(matches!(gen2, Some(Error::NoDevice(_))));
    let chimera = probe(Platform::new(Family::Haswell).with_engine(Engine::Vcs3));
    assert!(matches!(chimera, Some(Error::Invalid(_))));
    assert!(rig.tape.is_empty());
}

#[test]
fn registers_take_512_kib_before_gen5_and_then_2_mib() {
    let sizes = [Family::G45, Family::Ironlake].map(|f| Platform::new(f).register_bytes());
    assert_eq!(sizes, [512 << 10, 2 << 20]);
}
