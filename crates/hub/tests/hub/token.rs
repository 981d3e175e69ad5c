//! Who may see the token.

use vicugna_hub::{Error, Token};

use crate::mock::{Mock, Reply};
use crate::{MODEL, World};

fn signed_in(files: &[&str], token: &str) -> World {
    let mut world = World::new(files);
    world.options.token = Token::new(token);
    world
}

fn all_carry(mock: &Mock, authorization: Option<&str>) -> bool {
    let requests = mock.requests();
    !requests.is_empty() && requests.iter().all(|request| request.authorization.as_deref() == authorization)
}

#[test]
fn it_follows_a_redirect_within_the_hub_but_not_beyond() {
    let (world, storage) = (signed_in(&[MODEL], "hf_secret\r\n"), Mock::new(&[MODEL]));
    let storage_url = storage.url();
    world.mock.alter(move |request, reply| match (request.file(), request.target.strip_prefix("/moved")) {
        (None, _) => reply,
        (_, None) => Reply::status(307).with("Location", format!("/moved{}", request.target)),
        (_, Some(target)) => Reply::status(302).with("Location", format!("{storage_url}{target}")),
    });
    storage.alter_files(1, |reply| Reply { cut: Some(100), ..reply });
    world.assert_fetches_model();
    assert!(all_carry(&world.mock, Some("Bearer hf_secret")));
    assert!(all_carry(&storage, None));
    assert_eq!(storage.offsets(), [0, 100]);
}

#[test]
fn it_does_not_follow_a_listing_to_another_origin() {
    let (world, other) = (signed_in(&[MODEL], "hf_secret"), Mock::new(&[]));
    let link = format!("<{}/next>; rel=\"next\"", other.url());
    world.mock.alter(move |_, reply| reply.with("Link", &link));
    other.alter(|_, _| Reply::ok("[]"));
    world.assert_fetches_model();
    assert!(all_carry(&other, None));
}

#[test]
fn a_blank_one_is_anonymous() {
    let world = signed_in(&[MODEL], " \n");
    world.assert_fetches_model();
    assert!(all_carry(&world.mock, None));
}

#[test]
fn a_malformed_one_is_refused_before_any_connection() {
    for token in ["hf_secret\r\nX-Other: 1", "Bearer hf_secret", "“hf_secret”"] {
        let world = signed_in(&[MODEL], token);
        assert!(matches!(world.fetch(), Err(Error::Token)), "{token}");
        assert_eq!(world.mock.connections(), 0);
    }
}

#[test]
fn a_refusal_explains_gating() {
    for (token, status, advice) in [("", 401, "set HF_TOKEN"), ("hf_secret", 403, "check that your token (HF_TOKEN)")] {
        let world = signed_in(&[MODEL], token);
        world.mock.alter_files(usize::MAX, move |_| Reply::status(status));
        let message = world.failure();
        assert!(message.contains("gated") && message.contains(advice), "{message}");
        assert_eq!(world.mock.offsets(), [0]);
    }
}

#[test]
fn neither_it_nor_a_signed_address_is_ever_printed() {
    for status in [Reply::NONE.status, 401, 403, 404, 500] {
        let (world, storage) = (signed_in(&[MODEL], "hf_secret"), Mock::new(&[]));
        let failing = move |_: &_, _| Reply { status, ..Reply::ok("bad token hf_secret") };
        let signed = format!("{}/blob?Signature=secret", storage.url());
        storage.alter(failing);
        world.mock.alter_files(usize::MAX, move |_| Reply::status(302).with("Location", &signed));
        let from_storage = world.fetch().unwrap_err();
        world.mock.alter(failing);
        let from_hub = world.fetch().unwrap_err();
        let printed = format!("{from_storage} {from_storage:?} {from_hub} {from_hub:?} {:?}", world.options);
        assert!(!printed.contains("secret"), "{printed}");
    }
}
