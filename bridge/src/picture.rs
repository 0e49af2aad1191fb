//! Image files to RGB, as Pillow and Transformers' image processors read them.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

use crate::Result;

/// JPEG's own limit. Resizing takes far more memory for a column than for a pixel.
const MAX_SIDE: u32 = 65_535;

pub fn decode(file: &[u8], max_pixels: u64) -> Result<RgbImage> {
    let format = image::guess_format(file).map_err(|_| "it is not a JPEG, PNG or WebP file")?;
    if !format.reading_enabled() {
        return Err(format!("it is {}, not JPEG, PNG or WebP", format.to_mime_type()).into());
    }
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if !(1..=max_pixels).contains(&(u64::from(width) * u64::from(height))) {
        return Err(format!(
            "it has {width} x {height} pixels, and the limit is {max_pixels} (--max-image-pixels)"
        )
        .into());
    }
    if width.max(height) > MAX_SIDE {
        return Err(
            format!("it has {width} x {height} pixels, and a side may have {MAX_SIDE}").into()
        );
    }
    // The decoder would fill in what is missing with grey.
    if format == ImageFormat::Jpeg && !is_whole_jpeg(file) {
        return Err("the file is cut short".into());
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(over_white(image))
}

/// Whether the end marker follows the first scan. Segments before it may hold a whole thumbnail.
fn is_whole_jpeg(mut rest: &[u8]) -> bool {
    loop {
        rest = match rest {
            [] => return false,
            [0xFF, 0xDA, scans @ ..] => return scans.windows(2).any(|pair| pair == [0xFF, 0xD9]),
            [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, after @ ..] => after,
        };
    }
}

fn over_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        let blend = |value| ((value * alpha + 255 * (255 - alpha) + 127) / 255) as u8;
        [red, green, blue].map(blend).into()
    })
}
