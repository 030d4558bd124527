package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A releasePartner records what the channels send.
type releasePartner struct {
	t      *testing.T
	lastID int64

	mu       sync.Mutex
	requests []partnerRequest
	// answer gives the status for a request, and may block. Without it the status is 200.
	answer func(partnerRequest) int
}

func (p *releasePartner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := p.read(r)
	if err != nil {
		p.t.Errorf("the partner cannot read the request to %s: %v", r.URL.Path, err)
		return
	}
	p.mu.Lock()
	p.requests = append(p.requests, request)
	answer := p.answer
	p.mu.Unlock()
	if answer != nil {
		w.WriteHeader(answer(request))
	}
	fmt.Fprint(w, `{"from": "the partner"}`)
}

func (p *releasePartner) read(r *http.Request) (partnerRequest, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return partnerRequest{}, err
	}
	var message struct {
		ID   int64 `json:",string"`
		Key  string
		Meta json.RawMessage
	}
	if err := json.Unmarshal([]byte(r.Header.Get("X-Message")), &message); err != nil {
		return partnerRequest{}, err
	}
	request := partnerRequest{Path: r.URL.Path, Key: message.Key, Meta: string(message.Meta), Body: textOrDigest(body)}
	if message.ID <= p.lastID {
		request.ID = strconv.FormatInt(message.ID, 10)
		request.TraceID, _, _ = strings.Cut(strings.TrimPrefix(r.Header.Get("Traceparent"), "00-"), "-")
		request.IdempotencyKey = r.Header.Get("Idempotency-Key")
	}
	return request, nil
}

func (p *releasePartner) answerWith(answer func(partnerRequest) int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answer = answer
}

// take returns the requests since the last call. Those that must keep their order are together, as they arrived.
func (p *releasePartner) take() []partnerRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	slices.SortStableFunc(requests, func(a, b partnerRequest) int { return cmp.Compare(path.Dir(a.Path), path.Dir(b.Path)) })
	return requests
}
