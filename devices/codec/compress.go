package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/units"
)

// usualWindow is a zstd window size that is always allowed, because a stream
// may declare it even for very little data.
const usualWindow = 8 * devices.MB

var (
	errEmpty       = errors.New("the body is empty")
	errTruncated   = errors.New("the body is cut short, or is in another format")
	errWrongFormat = errors.New("the body is in another format, or other bytes follow its end")
)

func gzipEncoder() conversion {
	writers := sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	return func(_ context.Context, body []byte) ([]byte, error) {
		var compressed bytes.Buffer
		w := writers.Get().(*gzip.Writer)
		defer writers.Put(w)
		w.Reset(&compressed)
		_, err := w.Write(body)
		err = errors.Join(err, w.Close())
		return compressed.Bytes(), err
	}
}

func gzipDecoder(limit devices.Size) conversion {
	return decompression(limit, func() (decompressor, error) { return new(gzip.Reader), nil })
}

func zstdEncoder() (conversion, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithZeroFrames(true))
	encode := func(_ context.Context, body []byte) ([]byte, error) {
		return encoder.EncodeAll(body, nil), nil
	}
	return encode, err
}

func zstdDecoder(limit devices.Size) conversion {
	window := max(limit, usualWindow)
	decompress := decompression(limit, func() (decompressor, error) {
		// Without concurrency it starts no goroutine, and so needs no Close.
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(window)))
	})
	return func(ctx context.Context, body []byte) ([]byte, error) {
		// The decoder allocates the window that the stream declares.
		var header zstd.Header
		if err := header.Decode(body); err == nil {
			declared := max(header.WindowSize, header.FrameContentSize)
			if err := budget.Reserve(ctx, devices.Size(min(declared, uint64(window)))); err != nil {
				return nil, err
			}
		}
		plain, err := decompress(ctx, body)
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			err = fmt.Errorf("the body needs a window larger than the limit of %s; raise max_size or --max-body, or compress it without --long or --ultra",
				units.FormatSize(window))
		}
		return plain, err
	}
}

// A decompressor decompresses one stream after another.
type decompressor interface {
	io.Reader
	Reset(io.Reader) error
}

// decompression returns a conversion that reads at most one byte past the limit.
func decompression(limit devices.Size, create func() (decompressor, error)) conversion {
	var idle sync.Pool
	return func(ctx context.Context, body []byte) (plain []byte, err error) {
		if len(body) == 0 {
			return nil, errEmpty
		}
		u, ok := idle.Get().(decompressor)
		if !ok {
			u, err = create()
			if err != nil {
				return nil, err
			}
		}
		defer idle.Put(u)
		// zstd would decode a bytes.Buffer whole, but it streams a bytes.Reader.
		err = u.Reset(bytes.NewReader(body))
		if err == nil {
			plain, err = budget.ReadAll(ctx, u, limit)
		}
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
			return nil, errTruncated
		case errors.Is(err, gzip.ErrHeader), errors.Is(err, zstd.ErrMagicMismatch):
			return nil, errWrongFormat
		case err != nil:
			return nil, fmt.Errorf("the body is damaged: %w", err)
		}
		return plain, nil
	}
}
