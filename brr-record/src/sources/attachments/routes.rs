//! Which program a route runs. The kernel says only at which stage it runs one, and a stage has a
//! type of program to itself, so the rest is deduced.

use libbpf_rs::libbpf_sys as sys;

use super::Attachment;

/// An attachment that lacks its program.
pub struct Route(pub Attachment);

pub fn stage(program_type: u32) -> Option<&'static str> {
    match program_type {
        sys::BPF_PROG_TYPE_LWT_IN => Some("in"),
        sys::BPF_PROG_TYPE_LWT_OUT => Some("out"),
        sys::BPF_PROG_TYPE_LWT_XMIT => Some("xmit"),
        sys::BPF_PROG_TYPE_LWT_SEG6LOCAL => Some("seg6local"),
        _ => None,
    }
}

/// `programs` are ids with their stages. The only program of a stage is on all its routes. Of
/// several, one that nothing else keeps loaded is on some route, but which is unknown.
pub fn deduce<'a>(
    routes: impl Iterator<Item = &'a Route> + Clone,
    programs: &[(u32, &str)],
    is_held: impl Fn(u32) -> bool,
) -> Vec<Attachment> {
    let mut found = Vec::new();
    for &(id, stage) in programs {
        let places = routes.clone().filter(|route| route.0.row.target.as_deref() == Some(stage));
        let mut places: Vec<_> = places.map(|route| route.0.clone()).collect();
        if programs.iter().any(|other| other.0 != id && other.1 == stage) {
            if is_held(id) {
                continue;
            } else if places.len() > 1 {
                places = vec![Attachment::new(id, "lwt").at(stage)];
            }
        }
        places.iter_mut().for_each(|place| place.row.prog_id = id.into());
        found.extend(places);
    }
    found
}
