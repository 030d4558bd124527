package route

import (
	"context"
	"maps"
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/web/problem"
)

type formKey struct{}

// KeepForm has [ReadForm] keep the values that it reads for a handler, so that [FormOf] can return them.
func KeepForm(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), formKey{}, url.Values{})))
	})
}

// FormOf returns what a form has sent: the query of a GET, or what [ReadForm] has read.
func FormOf(r *http.Request) url.Values {
	if r.Method == http.MethodGet {
		return r.URL.Query()
	}
	kept, _ := r.Context().Value(formKey{}).(url.Values)
	return kept
}

// ReadForm returns the values of a URL-encoded form.
func ReadForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	body, err := readBody(w, r, MaxForm)
	if err != nil {
		return nil, err
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, problem.Invalid("the form cannot be read: %v", err)
	}
	if kept := FormOf(r); kept != nil {
		maps.Copy(kept, form)
	}
	return form, nil
}
