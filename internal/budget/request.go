package budget

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// callerWait is how long someone who waits for an answer is kept waiting for room.
	callerWait = 2 * time.Second
	// firstRead is how much is read of a body of unknown length before room is taken for the largest.
	firstRead = 64 * devices.KB
)

// Briefly takes room for a caller, who is refused with [devices.ErrBusy] after a short wait.
func Briefly(ctx context.Context, memory devices.Memory, size devices.Size) (devices.Hold, error) {
	ctx, cancel := context.WithTimeout(ctx, callerWait)
	defer cancel()
	return memory.Take(ctx, size)
}

// ReadRequest takes room for a request's body, and reads it. Past limit it
// fails with an [http.MaxBytesError]. The caller releases the hold, unless there is an error.
func ReadRequest(ctx context.Context, memory devices.Memory, w http.ResponseWriter, r *http.Request, limit devices.Size) ([]byte, devices.Hold, error) {
	size, from := devices.Size(r.ContentLength), http.MaxBytesReader(w, r.Body, int64(limit))
	if size > limit {
		return nil, nil, &http.MaxBytesError{Limit: int64(limit)}
	}
	var body bytes.Buffer
	if size < 0 {
		n, err := body.ReadFrom(io.LimitReader(from, int64(firstRead)))
		if err != nil {
			return nil, nil, err
		}
		if size = devices.Size(n); size == firstRead {
			size = limit
		}
	}
	hold, err := Briefly(ctx, memory, size)
	if err != nil {
		return nil, nil, err
	}
	body.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
	if _, err := body.ReadFrom(from); err != nil {
		hold.Release()
		return nil, nil, err
	}
	hold.Resize(devices.Size(body.Len()))
	return body.Bytes(), hold, nil
}
