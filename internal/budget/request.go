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
	// clientWait is how long a client that waits for a response may be kept waiting for memory.
	clientWait = 2 * time.Second
	// firstRead is how much of a body of unknown length is read before memory is reserved for the largest allowed body.
	firstRead = 64 * devices.KB
)

// ReserveForClient reserves memory for a client's request. It returns [devices.ErrBusy] after a short wait.
func ReserveForClient(ctx context.Context, memory devices.Memory, size devices.Size) (devices.Hold, error) {
	ctx, cancel := context.WithTimeout(ctx, clientWait)
	defer cancel()
	return memory.Take(ctx, size)
}

// ReadRequest reserves memory for a request's body, and reads it. A body above limit gives an
// [http.MaxBytesError]. Unless there is an error, the caller must release the reservation.
func ReadRequest(ctx context.Context, memory devices.Memory, w http.ResponseWriter, r *http.Request, limit devices.Size) ([]byte, devices.Hold, error) {
	size := devices.Size(r.ContentLength)
	from := http.MaxBytesReader(w, r.Body, int64(limit))
	if size > limit {
		return nil, nil, &http.MaxBytesError{Limit: int64(limit)}
	}
	var body bytes.Buffer
	if size < 0 {
		n, err := body.ReadFrom(io.LimitReader(from, int64(firstRead)))
		if err != nil {
			return nil, nil, err
		}
		size = devices.Size(n)
		if size == firstRead {
			size = limit
		}
	}
	reservation, err := ReserveForClient(ctx, memory, size)
	if err != nil {
		return nil, nil, err
	}
	body.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
	if _, err := body.ReadFrom(from); err != nil {
		reservation.Release()
		return nil, nil, err
	}
	reservation.Resize(devices.Size(body.Len()))
	return body.Bytes(), reservation, nil
}
