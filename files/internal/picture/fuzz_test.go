package picture

import (
	"bytes"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"testing"
)

func FuzzPicture(f *testing.F) {
	var asPNG, asJPEG, asGIF bytes.Buffer
	small := image.NewRGBA(image.Rect(0, 0, 3, 2))
	if err := errors.Join(png.Encode(&asPNG, small), jpeg.Encode(&asJPEG, small, nil), gif.Encode(&asGIF, small, nil)); err != nil {
		f.Fatal(err)
	}
	turned := "\xff\xd8\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	for _, seed := range []string{asPNG.String(), asGIF.String(), turned + asJPEG.String()[2:], "RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f"} {
		f.Add([]byte(seed))
	}
	for _, name := range []string{"white.webp", "animated.webp", "wide.heic"} {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		found := NewExaminer().Examine(t.Context(), io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))))
		if found.Thumbnail == nil {
			return
		}
		if made, _, err := image.DecodeConfig(bytes.NewReader(found.Thumbnail)); err != nil || max(made.Width, made.Height) > side {
			t.Fatalf("the thumbnail is %d by %d: %v", made.Width, made.Height, err)
		}
	})
}
