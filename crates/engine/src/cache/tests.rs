use super::*;

fn cache(window: Option<usize>, pages: usize) -> Cache {
    Cache::new(&[window], Limits { pages, rows: 32, ..Limits::default() }, true)
}

/// Computes `tokens` a page at a time, and returns how many came from the cache.
fn run(cache: &mut Cache, tokens: &[u32], end: fn(&mut Cache, Lease, &[u32])) -> usize {
    let mut lease = cache.admit(&[0], &tokens[..tokens.len() - 1], tokens.len(), &mut Vec::new()).unwrap();
    let cached = lease.len();
    while lease.len() < tokens.len() {
        let next = tokens.len().min(lease.len() + 32);
        assert!(cache.grow(&mut lease, next));
        cache.advance(&mut lease, &tokens[..next]);
    }
    end(cache, lease, tokens);
    cached
}

fn text(first: u32, len: u32) -> Vec<u32> {
    (first..first + len).collect()
}

#[test]
fn a_hit_is_exact_to_the_token() {
    let mut cache = cache(None, 16);
    assert_eq!(run(&mut cache, &text(0, 100), Cache::release), 0);
    assert_eq!(run(&mut cache, &text(0, 130), Cache::release), 100);
    assert_eq!(run(&mut cache, &[text(0, 45), text(900, 9)].concat(), Cache::release), 45);
    assert_eq!(run(&mut cache, &text(0, 130), Cache::release), 129);
}

#[test]
fn eviction_shortens_the_oldest_prefix_and_forgets_its_nodes() {
    let mut cache = cache(None, 6);
    run(&mut cache, &text(0, 128), Cache::release);
    run(&mut cache, &text(1000, 128), Cache::release);
    assert_eq!(run(&mut cache, &text(0, 128), Cache::release), 64);
    for first in 2..50 {
        run(&mut cache, &text(first * 1000, 128), Cache::release);
    }
    assert_eq!(cache.tree.len(), 6);
}

#[test]
fn a_window_needs_only_its_own_pages() {
    let mut cache = cache(Some(40), 4);
    run(&mut cache, &text(0, 1000), Cache::release);
    assert_eq!(run(&mut cache, &text(0, 1010), Cache::release), 1000);
    assert_eq!(run(&mut cache, &text(0, 500), Cache::release), 0);
}

#[test]
fn a_discarded_sequence_takes_its_prefix_with_it() {
    let mut cache = cache(None, 8);
    run(&mut cache, &text(0, 64), Cache::release);
    run(&mut cache, &text(0, 100), |cache, lease, _| cache.discard(lease));
    assert_eq!((cache.tree.len(), cache.pools[0].available()), (0, 8));
    assert_eq!(run(&mut cache, &text(0, 100), Cache::release), 0);
}

#[test]
fn a_long_reply_does_not_push_out_the_window_at_the_end_of_its_prompt() {
    let (mut cache, tokens) = (cache(Some(40), 12), text(0, 3000));
    let mut lease = cache.admit(&[0], &tokens[..499], 500, &mut Vec::new()).unwrap();
    for end in (20..=3000).step_by(20) {
        assert!(cache.grow(&mut lease, end));
        cache.advance(&mut lease, &tokens[..end]);
    }
    cache.release(lease, &tokens);
    assert_eq!(run(&mut cache, &[text(0, 495), text(9000, 50)].concat(), Cache::release), 495);
}
