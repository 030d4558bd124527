package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

const (
	maxJSON = devices.MB
	maxForm = 64 * devices.KB
	// fieldPrefix starts the name of a query parameter that filters by a declared field.
	fieldPrefix = "field."
)

// checkQuery refuses what would otherwise be ignored, since a misspelt filter picks everything.
func checkQuery(raw string, known []string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return invalid("the query string cannot be read: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		listed := name
		if strings.HasPrefix(name, fieldPrefix) {
			listed = fieldPrefix + "NAME"
		}
		if !slices.Contains(known, listed) {
			return invalid("there is no query parameter %.64q; this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(query[name]) > 1 && name != idParameter {
			return invalid("the query parameter %.64q is given more than once", name)
		}
	}
	return nil
}

// parseLimit returns 0, which asks for the default, if none is given.
func parseLimit(text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 {
		return 0, invalid("the limit is a whole number from 1 up, not %.64q", text)
	}
	return limit, nil
}

// readBody returns the request's body, and stops reading one that passes limit.
func readBody(w http.ResponseWriter, r *http.Request, limit devices.Size) ([]byte, error) {
	if r.ContentLength > int64(limit) {
		return nil, wordBodyError(w, new(http.MaxBytesError), limit)
	}
	hurryBody(w, r)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
	return body, wordBodyError(w, err, limit)
}

func readForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	body, err := readBody(w, r, maxForm)
	if err != nil {
		return nil, err
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, invalid("the form cannot be read: %v", err)
	}
	return form, nil
}

// readJSON fills a struct from the request's body, strictly. An empty body sets nothing.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	body, err := readBody(w, r, maxJSON)
	if body = bytes.TrimSpace(body); err != nil || len(body) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return wordJSONError(err)
	}
	if decoder.InputOffset() < int64(len(body)) {
		return invalid("the request's body goes on after its JSON object")
	}
	return nil
}

// wordJSONError speaks of keys and JSON's types, where the decoder speaks of Go's.
func wordJSONError(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		place := "the request's body"
		if wrong.Field != "" {
			place = strconv.Quote(wrong.Field)
		}
		want := map[reflect.Kind]string{
			reflect.String: "a string", reflect.Slice: "an array", reflect.Int: "a whole number", reflect.Float64: "a number", reflect.Bool: "true or false",
		}[wrong.Type.Kind()]
		return invalid("%s has a JSON %s where %s belongs", place, wrong.Value, cmp.Or(want, "an object"))
	}
	if key, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return invalid("the request's body has the unknown key %.66s", key)
	}
	return invalid("the request's body is not valid JSON: %v", err)
}
