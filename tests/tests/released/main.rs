//! What release 0.1.0 (commit d9c1bd9) promised. If a test here fails, mend the product: neither
//! these files nor those in `tests/fixtures/released` change. The C client is run by the
//! `embedding` tests, which install the library.

mod rust;
mod stored;
