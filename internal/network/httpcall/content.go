package httpcall

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

var errEncoding = errors.New("only gzip and deflate are supported, so ask for no other in Accept-Encoding")

// DecodedBody returns a response's body, decompressed. The caller must limit how much it reads.
// net/http decompresses a body itself only if the request had no Accept-Encoding.
func DecodedBody(response *http.Response) (content io.Reader, err error) {
	if response.StatusCode == http.StatusSwitchingProtocols || response.Body == http.NoBody {
		return http.NoBody, nil // after a 101 the body is the raw connection, and no context can cancel reading it
	}
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); encoding {
	case "gzip", "x-gzip":
		content, err = gzip.NewReader(response.Body)
	case "deflate":
		content, err = zlib.NewReader(response.Body)
	case "br", "zstd", "compress":
		return nil, fmt.Errorf("it is encoded as %s; %w", encoding, errEncoding)
	default:
		return response.Body, nil
	}
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	return content, err
}

// IsDecodingError reports whether an error from [DecodedBody] is caused by the body's bytes, and not by the connection.
func IsDecodingError(err error) bool {
	for _, known := range []error{errEncoding, gzip.ErrHeader, gzip.ErrChecksum, zlib.ErrHeader, zlib.ErrChecksum, zlib.ErrDictionary} {
		if errors.Is(err, known) {
			return true
		}
	}
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	return corrupt
}

// ReadReply returns the start of a response's [DecodedBody].
func ReadReply(response *http.Response, limit devices.Size) ([]byte, error) {
	content, err := DecodedBody(response)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(content, int64(limit)))
}
