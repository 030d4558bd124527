package web

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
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

func getDiagnosis(r *http.Request, q *engine.Queue) (diagnosisJSON, error) {
	d, err := q.Diagnose(r.Context())
	return diagnosisJSON{
		d.Owner, d.Messages, d.EstimatedBytes, d.CacheHits, d.CacheMisses, d.MaintainedAt.UTC(), d.Purged,
		each(d.Tables, func(t repository.Table) tableJSON {
			t.VacuumedAt = t.VacuumedAt.UTC()
			return tableJSON(t)
		}),
		each(d.Blockers, func(b repository.Blocker) blockerJSON {
			b.Since = b.Since.UTC()
			return blockerJSON(b)
		}),
	}, err
}

type diagnosisPage struct {
	queueHead
	Diagnosis engine.Diagnosis
}

func (s *Server) showDiagnosis(w http.ResponseWriter, r *http.Request) error {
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

// Share words a part's share of itself and the rest together.
func (diagnosisPage) Share(part, rest int64) string {
	if part+rest <= 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(part+rest))
}

// Bytes words a size that may be far beyond a message's.
func (diagnosisPage) Bytes(n int64) string {
	if n < 1<<30 {
		return formatSize(int32(n))
	}
	return fmt.Sprintf("%.1f GB", float64(n)/(1<<30))
}
