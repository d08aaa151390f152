#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    pgleash_fuzz::shapes::check(data);
});
