package codec

import (
	"bytes"
	"context"
	"encoding/base64"

	"github.com/sluice-engine/sluice/internal/format/formats"
)

func encodeBase64(_ context.Context, body []byte) ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, body), nil
}

// decodeBase64 accepts the standard and the URL alphabet, with or without
// padding, on any number of lines.
func decodeBase64(_ context.Context, body []byte) ([]byte, error) {
	text := bytes.TrimSpace(formats.TextOrBytes(body, ""))
	encoding := base64.StdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.URLEncoding
	}
	if !bytes.HasSuffix(text, []byte("=")) {
		encoding = encoding.WithPadding(base64.NoPadding)
	}
	return encoding.AppendDecode(nil, text)
}
