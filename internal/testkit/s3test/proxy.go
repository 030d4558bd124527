package s3test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
)

// A Fault is what the proxy does to a request. The zero value passes it on.
type Fault struct {
	// CutRequest closes the connection before the server gets the request.
	CutRequest bool
	// CutAnswer closes the connection after the server has acted on the request.
	CutAnswer bool
	// CutBodyAt closes the connection after this many bytes of the answer's body.
	CutBodyAt int64
	// Hang sends nothing more until the client gives up. With CutBodyAt, it replaces the cut.
	Hang bool
	// Status and Code answer with an error of S3.
	Status int
	Code   string
}

// Intercept sets the function that chooses each request's fault, or removes it with nil.
// It gets one request at a time, and may change it.
func (b *Bucket) Intercept(choose func(*http.Request) Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.intercept = choose
}

func (b *Bucket) faultOf(r *http.Request) Fault {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.intercept == nil {
		return Fault{}
	}
	return b.intercept(r)
}

func (b *Bucket) relay(w http.ResponseWriter, r *http.Request) {
	// Go's client repeats a request that fails on a reused connection, which would hide a cut.
	w.Header().Set("Connection", "close")
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := r.Clone(context.WithoutCancel(r.Context()))
	fault := b.faultOf(request)
	cut := func() {
		if fault.Hang {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}
	if fault.Status != 0 {
		writeError(w, fault.Status, fault.Code)
		return
	}
	if fault.CutRequest || fault.Hang && fault.CutBodyAt == 0 {
		cut()
	}

	request.RequestURI = ""
	request.URL.Scheme = b.server.Scheme
	request.URL.Host = b.server.Host
	request.Header.Del("Expect")
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	answer, err := b.transport.RoundTrip(request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer answer.Body.Close()
	if fault.CutAnswer {
		cut()
	}
	maps.Copy(w.Header(), answer.Header)
	w.WriteHeader(answer.StatusCode)
	if fault.CutBodyAt > 0 {
		_, _ = io.CopyN(w, answer.Body, fault.CutBodyAt)
		_ = http.NewResponseController(w).Flush()
		cut()
	}
	_, _ = io.Copy(w, answer.Body)
}

func writeError(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, http.StatusText(status))
}
