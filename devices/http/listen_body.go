package http

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/http/webhook"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/units"
)

// mustDecompress reports whether the body is to be read through gzip. It fails for any other encoding.
func (l *listener) mustDecompress(header http.Header) (bool, error) {
	if !l.Decompress {
		return false, nil
	}
	gzipped := false
	encodings := strings.Join(header.Values("Content-Encoding"), ",")
	for encoding := range strings.SplitSeq(strings.ToLower(encodings), ",") {
		encoding = strings.TrimSpace(encoding)
		switch {
		case encoding == "" || encoding == "identity":
		case (encoding == "gzip" || encoding == "x-gzip") && !gzipped:
			gzipped = true
		default:
			return false, fmt.Errorf("the Content-Encoding %.40q is not supported: send gzip or none, or set decompress: false in the channel", encodings)
		}
	}
	return gzipped, nil
}

// readGzip is [budget.ReadRequest] for a compressed body. The size limit
// applies before and after decompression. The compressed bytes are not kept,
// but are copied to signed if that is not nil.
func (l *listener) readGzip(ctx context.Context, w http.ResponseWriter, r *http.Request, signed *webhook.Request) ([]byte, devices.Hold, error) {
	var compressed io.Reader = http.MaxBytesReader(w, r.Body, int64(l.MaxBody))
	if signed != nil {
		compressed = io.TeeReader(compressed, signed.Compressed())
	}
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, nil, err
	}
	decompressed := *r
	decompressed.Body = plain
	decompressed.ContentLength = -1
	body, reservation, err := budget.ReadRequest(ctx, l.env.Memory, w, &decompressed, l.MaxBody)
	if err != nil {
		return nil, nil, err
	}

	// A channel may keep these headers as metadata, which must describe the stored body.
	for _, name := range []string{"Content-Encoding", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest"} {
		r.Header.Del(name)
	}
	r.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return body, reservation, nil
}

// readFailure answers a request whose body could not be read.
func (l *listener) readFailure(run *run, err error, gzipped bool) answer {
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return l.tooLarge(gzipped)
	case run.grace.Err() != nil:
		return refuse(http.StatusServiceUnavailable, "the channel is stopping")
	case errors.Is(err, devices.ErrBusy):
		return refuse(http.StatusServiceUnavailable, err.Error())
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuseAndLog(http.StatusRequestTimeout, "the body did not arrive within "+units.FormatDuration(l.ReadTimeout))
	case gzipped:
		return refuseAndLog(http.StatusBadRequest, "Content-Encoding says gzip, but the body is not gzip, or is damaged or incomplete")
	}
	return refuseAndLog(http.StatusBadRequest, "the connection ended before the body was complete")
}

func (l *listener) tooLarge(gzipped bool) answer {
	detail := "the body is over the limit of " + units.FormatSize(l.MaxBody)
	if gzipped {
		detail += ", compressed or decompressed"
	}
	return refuseAndLog(http.StatusRequestEntityTooLarge, detail)
}
