//! Making an image small enough for any model's API.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageReader, RgbImage};
use memchr::memmem;

use super::FileContent;
use super::worker::Workers;
use crate::protocol::Image;

/// APIs refuse a larger image, and would then refuse every later request of the conversation.
pub const MAX_IMAGE: usize = 3_750_000;
const MAX_SIDE: usize = 8_000;
/// Models look at no more than this, and Anthropic takes no more in a request with many images.
const SCALED_SIDE: u32 = 2_000;
const MAX_PIXELS: usize = 250_000_000;
/// The second is for noise, which is too large in the first.
const QUALITIES: [u8; 2] = [85, 50];

/// An image that is small enough stays as it is.
pub(super) async fn read(bytes: &[u8]) -> Result<FileContent> {
    let (width, height) =
        imagesize::blob_size(bytes).map_or((0, 0), |size| (size.width, size.height));
    if width.saturating_mul(height) > MAX_PIXELS {
        bail!("at {width} by {height}, it is over the limit of 250 million pixels.");
    }
    // A download that broke off would be refused by the API, or be seen by half.
    let end_mark: &[u8] = match Image::media_type_of(bytes) {
        Some("image/jpeg") => b"\xff\xd9",
        Some("image/png") if width > 0 => b"IEND",
        _ => b"",
    };
    ensure!(
        memmem::rfind(bytes, end_mark).is_some(),
        "it is damaged: its end is missing."
    );
    let is_scaled = bytes.len() > MAX_IMAGE || width.max(height) > MAX_SIDE;
    let image = if is_scaled {
        let decoded = Workers::of(bytes).run(0).await?;
        if let Some(fault) = decoded.fault {
            bail!(fault);
        }
        Image::from_bytes(&decoded.output)
    } else {
        Image::from_bytes(bytes)
    };
    let image = image.context("it is not an image.")?;
    Ok(FileContent::Photo { image, is_scaled })
}

/// The worker's side, which gives a JPEG.
pub(super) fn scale_down(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    // The pixels have been counted, and the process has a limit of its own.
    reader.no_limits();
    let mut decoder = reader.into_decoder().context("it is damaged")?;
    // A phone stores an upright photo on its side, with a note that the new file would lack.
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder).context("it is damaged")?;
    if photo.width().max(photo.height()) > SCALED_SIDE {
        photo = photo.thumbnail(SCALED_SIDE, SCALED_SIDE);
    }
    photo.apply_orientation(orientation);
    let photo = on_white(photo);
    let mut jpeg = Vec::new();
    for quality in QUALITIES {
        jpeg.clear();
        JpegEncoder::new_with_quality(&mut jpeg, quality).encode_image(&photo)?;
        if jpeg.len() <= MAX_IMAGE {
            break;
        }
    }
    Ok(jpeg)
}

/// A JPEG has nothing transparent, and black lines would be lost on black.
fn on_white(photo: DynamicImage) -> RgbImage {
    if !photo.has_alpha() {
        return photo.into_rgb8();
    }
    let photo = photo.into_rgba8();
    RgbImage::from_fn(photo.width(), photo.height(), |x, y| {
        let [red, green, blue, alpha] = photo[(x, y)].0.map(u16::from);
        let blend = |colour: u16| (colour * alpha / 255 + 255 - alpha) as u8;
        [red, green, blue].map(blend).into()
    })
}
