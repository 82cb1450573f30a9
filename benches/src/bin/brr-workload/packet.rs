//! The packets that programs are given.

/// The packet numbered `sequence`: 64 bytes of Ethernet, IPv4 and UDP. Flow N goes from
/// 100.0.0.0 plus N to 10.0.0.1 plus 256 N, as in bpf/examples/packet.h.
pub fn packet(sequence: u64, flows: u32) -> [u8; 64] {
    let flow = (sequence % u64::from(flows)) as u32;
    let mut bytes = [0; 64];
    bytes[..14].copy_from_slice(&[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x08, 0x00]);
    bytes[14..24].copy_from_slice(&[0x45, 0, 0, 50, 0, 0, 0, 0, 64, 17]);
    bytes[26..30].copy_from_slice(&(0x6400_0000 + flow).to_be_bytes());
    bytes[30..34].copy_from_slice(&(0x0a00_0001 + ((flow & 0xffff) << 8)).to_be_bytes());
    bytes[34..40].copy_from_slice(&[0x9c, 0x40, 0, 53, 0, 30]);

    let words = bytes[14..34].chunks(2).map(|word| u32::from(word[0]) << 8 | u32::from(word[1]));
    let sum: u32 = words.sum();
    let sum = (sum & 0xffff) + (sum >> 16);
    bytes[24..26].copy_from_slice(&(!((sum + (sum >> 16)) as u16)).to_be_bytes());
    bytes
}
