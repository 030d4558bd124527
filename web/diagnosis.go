package web

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

type diagnosisJSON struct {
	Owner          string        `json:"owner"`
	Messages       int64         `json:"messages"`
	EstimatedBytes int64         `json:"estimated_bytes"`
	CacheHits      int64         `json:"cache_hits"`
	CacheMisses    int64         `json:"cache_misses"`
	MaintainedAt   time.Time     `json:"maintained_at,omitzero"`
	Purged         int64         `json:"purged"`
	Tables         []tableJSON   `json:"tables"`
	Blockers       []blockerJSON `json:"vacuum_blockers"`
}

type tableJSON struct {
	Name       string    `json:"name"`
	Bytes      int64     `json:"bytes"`
	LiveRows   int64     `json:"live_rows"`
	DeadRows   int64     `json:"dead_rows"`
	BlocksHit  int64     `json:"blocks_hit"`
	BlocksRead int64     `json:"blocks_read"`
	VacuumedAt time.Time `json:"vacuumed_at,omitzero"`
}

type blockerJSON struct {
	Kind        string    `json:"kind"`
	Name        string    `json:"name"`
	User        string    `json:"user"`
	Application string    `json:"application"`
	Since       time.Time `json:"since,omitzero"`
	Behind      int64     `json:"transactions_behind"`
}

func getDiagnosis(r *http.Request, q *operate.Queue) (diagnosisJSON, error) {
	d, err := q.Diagnose(r.Context())
	return diagnosisJSON{
		Owner:          d.Owner,
		Messages:       d.Messages,
		EstimatedBytes: d.EstimatedBytes,
		CacheHits:      d.CacheHits,
		CacheMisses:    d.CacheMisses,
		MaintainedAt:   d.MaintainedAt.UTC(),
		Purged:         d.Purged,
		Tables: route.Map(d.Tables, func(t telemetry.Table) tableJSON {
			t.VacuumedAt = t.VacuumedAt.UTC()
			return tableJSON(t)
		}),
		Blockers: route.Map(d.Blockers, func(b telemetry.Blocker) blockerJSON {
			b.Since = b.Since.UTC()
			return blockerJSON(b)
		}),
	}, err
}

type diagnosisPage struct {
	queueHead
	Diagnosis inspect.Diagnosis
}

func (s overviewServer) showDiagnosis(w http.ResponseWriter, r *http.Request) error {
	head, q, err := s.queueHead(r, "diagnosis")
	if err != nil {
		return err
	}
	diagnosis, err := q.Diagnose(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "diagnosis", diagnosisPage{head, diagnosis})
}

// Share formats part as a percentage of part plus rest.
func (diagnosisPage) Share(part, rest int64) string {
	if part+rest <= 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(part+rest))
}

// Bytes formats a size that may be several gigabytes.
func (diagnosisPage) Bytes(n int64) string {
	if n < 1<<30 {
		return humanize.Size(int32(n))
	}
	return fmt.Sprintf("%.1f GB", float64(n)/(1<<30))
}
