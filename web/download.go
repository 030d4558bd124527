package web

import (
	"log/slog"
	"mime"
	"net/http"
	"strconv"
	"time"
)

const (
	csvType = "text/csv; charset=utf-8"
	// fileTimeLayout is for the time in a download's name.
	fileTimeLayout = "20060102-150405"
	expectedHeader = "Sluice-Expected-Messages"
)

// A download sends its headers with its first bytes, so an earlier error can still get an error response.
type download struct {
	w           http.ResponseWriter
	name, media string
	expected    int64
	started     bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.started {
		h := d.w.Header()
		h.Set("Content-Type", d.media)
		h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
		if d.expected > 0 {
			h.Set(expectedHeader, strconv.FormatInt(d.expected, 10))
		}
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(stallTimeout)) // it fails only where there is no connection
	n, err := d.w.Write(p)
	d.started = d.started || n > 0
	return n, err
}

// finish takes the error that ended the download, and returns it if it can still be the response.
func (d *download) finish(log *slog.Logger, err error) error {
	if err != nil && d.started {
		log.Warn("an export was interrupted", "file", d.name, "error", err)
		// Aborting the response makes every client treat the download as failed.
		panic(http.ErrAbortHandler)
	}
	return err
}
