//go:build linux

package faults

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/internal/localsqs"
	"github.com/sluice-engine/sluice/internal/sqstest"
)

// A faultySQS has a sound endpoint for the producer, and one for the nodes that can be spoiled.
type faultySQS struct {
	*sqstest.Server
	forNodes string
	real     *localsqs.Server
	spell    atomic.Pointer[spell]
	// spoiled counts the calls that a spell has struck.
	spoiled atomic.Int64
}

// A spell is a fault of SQS, until over is closed.
type spell struct {
	kind Kind
	over chan struct{}
}

func newFaultySQS(t testing.TB) *faultySQS {
	s := &faultySQS{real: localsqs.New()}
	s.Server, s.forNodes = sqstest.Serve(t, s.real), sqstest.Serve(t, s).URL
	return s
}

func (s *faultySQS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch spell, action := s.spell.Load(), r.Header.Get("X-Amz-Target"); {
	case spell == nil:
	case spell.kind == SQSStall:
		s.spoiled.Add(1)
		<-spell.over
	case spell.kind == SQSErrors:
		// Every other call takes effect all the same.
		if s.spoiled.Add(1)%2 == 0 {
			s.real.ServeHTTP(httptest.NewRecorder(), r)
		}
		http.Error(w, `{"__type": "com.amazonaws.sqs#ServiceUnavailable"}`, http.StatusServiceUnavailable)
		return
	case strings.Contains(action, "DeleteMessage"):
		// The delete is confirmed and not done, so its messages come again.
		var request struct {
			Entries []struct {
				ID string `json:"Id"`
			}
		}
		if json.NewDecoder(r.Body).Decode(&request) == nil && json.NewEncoder(w).Encode(map[string]any{"Successful": request.Entries}) == nil {
			s.spoiled.Add(1)
		}
		return
	}
	s.real.ServeHTTP(w, r)
}
