package route

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/problem"
)

const (
	// MaxJSON is the size limit of a request in JSON.
	MaxJSON = devices.MB
	// MaxForm is the size limit of a form without a file.
	MaxForm = 64 * devices.KB
	// smallBodyTimeout is how long the client may take to send a form, a JSON request or the rest of a refused body.
	smallBodyTimeout = 10 * time.Second
)

// ParseLimit reads the size of a page. For an empty text it returns 0, which means the default.
func ParseLimit(text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 {
		return 0, problem.Invalid("the limit is a whole number from 1 up, not %.64q", text)
	}
	return limit, nil
}

// readBody returns the request's body, or an error if it is larger than limit.
func readBody(w http.ResponseWriter, r *http.Request, limit devices.Size) ([]byte, error) {
	if r.ContentLength > int64(limit) {
		return nil, BodyError(w, new(http.MaxBytesError), limit)
	}
	SetBodyDeadline(w, r)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
	return body, BodyError(w, err, limit)
}

// ReadJSON fills a struct from the request's body, and refuses unknown keys. An empty body sets nothing.
func ReadJSON(w http.ResponseWriter, r *http.Request, into any) error {
	body, err := readBody(w, r, MaxJSON)
	body = bytes.TrimSpace(body)
	if err != nil || len(body) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return jsonError(err)
	}
	if decoder.InputOffset() < int64(len(body)) {
		return problem.Invalid("the request's body has more data after its JSON object")
	}
	return nil
}

// jsonError rewrites a decoder's error in terms of JSON's keys and types, instead of Go's.
func jsonError(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		subject := "the request's body"
		if wrong.Field != "" {
			subject = strconv.Quote(wrong.Field)
		}
		want := map[reflect.Kind]string{
			reflect.String:  "a string",
			reflect.Slice:   "an array",
			reflect.Int:     "a whole number",
			reflect.Float64: "a number",
			reflect.Bool:    "true or false",
		}[wrong.Type.Kind()]
		return problem.Invalid("%s has a JSON %s where %s is expected", subject, wrong.Value, cmp.Or(want, "an object"))
	}
	if key, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return problem.Invalid("the request's body has the unknown key %.66s", key)
	}
	return problem.Invalid("the request's body is not valid JSON: %v", err)
}

// BodyError converts an error from reading a request's body to a problem. It returns nil for nil.
func BodyError(w http.ResponseWriter, err error, limit devices.Size) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, devices.ErrBusy):
		w.Header().Set("Connection", "close") // or the answer would wait for the body
		return Busy(w, err)
	case errors.As(err, new(*http.MaxBytesError)):
		return problem.New(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %s", units.FormatSize(limit))
	}
	return problem.Invalid("the request's body cannot be read: %v", err)
}

// SetBodyDeadline gives the client 10 seconds to send the rest of the request's body.
func SetBodyDeadline(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(smallBodyTimeout)) // it fails only where there is no connection
	}
}
