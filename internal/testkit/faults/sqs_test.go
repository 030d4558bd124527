//go:build linux

package faults

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// A faultySQS has a healthy endpoint for the producer, and one for the nodes into which faults are injected.
type faultySQS struct {
	*sqstest.Server
	forNodes string
	real     *localsqs.Server
	sqsFault atomic.Pointer[sqsFault]
	// affected counts the calls that a fault has affected.
	affected atomic.Int64
}

// An sqsFault is active until ended is closed.
type sqsFault struct {
	kind  Kind
	ended chan struct{}
}

func newFaultySQS(t testing.TB) *faultySQS {
	s := &faultySQS{real: localsqs.New()}
	s.Server = sqstest.Serve(t, s.real)
	s.forNodes = sqstest.Serve(t, s).URL
	return s
}

func (s *faultySQS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := s.sqsFault.Load()
	action := r.Header.Get("X-Amz-Target")
	switch {
	case fault == nil:
	case fault.kind == SQSStall:
		s.affected.Add(1)
		<-fault.ended
	case fault.kind == SQSErrors:
		// Every other call takes effect despite the error.
		if s.affected.Add(1)%2 == 0 {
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
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return
		}
		if err := json.NewEncoder(w).Encode(map[string]any{"Successful": request.Entries}); err == nil {
			s.affected.Add(1)
		}
		return
	}
	s.real.ServeHTTP(w, r)
}
