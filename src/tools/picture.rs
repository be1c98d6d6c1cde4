//! Images, checked by their bytes and shrunk on entry: fixing one later would change the history.

use std::fs::File;
use std::io::{Cursor, Read};
use std::sync::Mutex;

use anyhow::{Context as _, Result, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{
    AnimationDecoder, DynamicImage, GenericImageView, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage, Rgba,
};

use super::Outcome;
use crate::lock::lock;
use crate::protocol::Image;
use crate::text;

/// The API's limit for a request with many images.
const MAX_SIDE: u32 = 2000;
/// Just under 5 MB as base64.
const MAX_SENT_BYTES: usize = 3_700_000;
const MAX_FILE_BYTES: u64 = 100 << 20;
/// A few kilobytes can claim to be gigabytes of pixels.
const MAX_DECODED_BYTES: u64 = 512 << 20;

/// A reply can read many photographs at once, and each is tens of megabytes while it is open.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub fn format(start: &[u8]) -> Option<ImageFormat> {
    let accepted = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];
    image::guess_format(start).ok().filter(|format| accepted.contains(format))
}

pub fn read(mut file: File, format: ImageFormat, name: &str) -> Result<Outcome> {
    ensure!(
        file.metadata()?.len() <= MAX_FILE_BYTES,
        "{name} is over the limit of {} for an image.",
        text::limit(MAX_FILE_BYTES)
    );
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    fit(bytes, format, name)
}

pub fn fit(mut bytes: Vec<u8>, mut format: ImageFormat, name: &str) -> Result<Outcome> {
    let _turn = lock(&ONE_AT_A_TIME);
    let (mut picture, orientation) = decode(&bytes, format).with_context(|| format!("{name} is not a usable image"))?;
    let size = format!("{}×{}", picture.width(), picture.height());
    let mut text = format!("Image {name}, {size}.");
    if is_animated(&bytes, format) {
        text += " It is animated, and only its first frame is shown.";
    }

    // Providers ignore the EXIF orientation, and each puts its own colour behind transparent pixels.
    let mut is_changed = orientation != Orientation::NoTransforms;
    if let Some((background, background_name)) = choose_background(&picture) {
        picture = flatten_alpha(&picture, background).into();
        text += &format!(" Transparency is shown as {background_name}.");
        is_changed = true;
    }
    if picture.width().max(picture.height()) > MAX_SIDE {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
        text += &format!(" Shown at {}×{}.", picture.width(), picture.height());
        is_changed = true;
    }
    if is_changed {
        bytes.clear();
        // Text in screenshots stays sharp as PNG.
        if format != ImageFormat::Jpeg {
            format = ImageFormat::Png;
            picture.write_to(Cursor::new(&mut bytes), format)?;
        }
    }
    for quality in [85, 60, 30] {
        if bytes.is_empty() || bytes.len() > MAX_SENT_BYTES {
            format = ImageFormat::Jpeg;
            bytes.clear();
            picture.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality))?;
        }
    }
    ensure!(bytes.len() <= MAX_SENT_BYTES, "{name} cannot be made small enough to send.");
    let id = blake3::hash(&bytes).to_hex()[..32].into();
    let image =
        Image { id, name: name.into(), media_type: format.to_mime_type().into(), file: None, bytes: bytes.into() };
    Ok(Outcome { images: vec![image], ..Outcome::new(text, size) })
}

fn is_animated(bytes: &[u8], format: ImageFormat) -> bool {
    let reader = Cursor::new(bytes);
    match format {
        ImageFormat::Gif => GifDecoder::new(reader).is_ok_and(|decoder| decoder.into_frames().nth(1).is_some()),
        ImageFormat::Png => PngDecoder::new(reader).and_then(|decoder| decoder.is_apng()).unwrap_or(false),
        ImageFormat::WebP => WebPDecoder::new(reader).is_ok_and(|decoder| decoder.has_animation()),
        _ => false,
    }
}

/// White, or grey if white would hide the outlines in `picture`. None if it is opaque.
fn choose_background(picture: &DynamicImage) -> Option<(u8, &'static str)> {
    if !picture.color().has_alpha() {
        return None;
    }
    let mut is_opaque = true;
    let mut edge_count = 0_u64;
    let mut white_edge_count = 0_u64;
    let mut previous_alpha = u8::MAX;
    for (_, _, Rgba([red, green, blue, alpha])) in picture.pixels() {
        is_opaque &= alpha == u8::MAX;
        if previous_alpha == 0 && alpha > 0 {
            edge_count += 1;
            white_edge_count += u64::from(red.min(green).min(blue) > 220);
        }
        previous_alpha = alpha;
    }
    let background = if white_edge_count * 10 > edge_count { (128, "grey") } else { (u8::MAX, "white") };
    (!is_opaque).then_some(background)
}

/// Composites `picture` over the grey level `background`.
fn flatten_alpha(picture: &DynamicImage, background: u8) -> RgbImage {
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let Rgba([red, green, blue, alpha]) = picture.get_pixel(x, y);
        let blend = |channel: u8| {
            ((u32::from(channel) * u32::from(alpha) + u32::from(background) * u32::from(u8::MAX - alpha)) / 255) as u8
        };
        Rgb([red, green, blue].map(blend))
    })
}

/// The upright picture, and the orientation that was applied to it.
fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation)> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        decoder.total_bytes() <= MAX_DECODED_BYTES,
        "its {width}×{height} pixels are over the limit of {}. Shrink it first.",
        text::limit(MAX_DECODED_BYTES)
    );
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok((picture, orientation))
}
