package web

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// BenchmarkAuditedSends gives the time of sends through the API, as a ratio to the same sends without an audit entry.
func BenchmarkAuditedSends(b *testing.B) {
	for name, senders := range map[string]int{"one sender": 1, "32 senders": 32} {
		b.Run(name, func(b *testing.B) {
			node := enginetest.Start(b, enginetest.Setup{Channels: []string{"name: orders\ndevices:\n- {name: store, type: queue}\n"}})
			s := New(node.Node, Options{Token: testToken})
			for _, rt := range s.routes() {
				if rt.Method == http.MethodPost && strings.HasSuffix(rt.Pattern, queuePattern+"/messages") {
					rt.Pattern += "-unaudited"
					rt.Action = ""
					rt.MergeAudit = nil
					s.router.Post(rt.Pattern, s.handle(s.asIntake(s.require(rt.MinRole, rt.Serve))))
				}
			}
			send := func(path string) time.Duration {
				began := time.Now()
				var all sync.WaitGroup
				for range senders {
					all.Go(func() {
						for range 10 {
							w := s.do("POST "+apiStore+path, strings.NewReader("{}"), headers{"Authorization": "Bearer " + testToken})
							if w.Code != http.StatusCreated {
								b.Errorf("a send got %d", w.Code)
							}
						}
					})
				}
				all.Wait()
				return time.Since(began)
			}
			var audited, unaudited time.Duration
			for b.Loop() {
				audited += send("/messages")
				unaudited += send("/messages-unaudited")
			}
			b.ReportMetric(float64(audited)/float64(unaudited), "ratio")
		})
	}
}
