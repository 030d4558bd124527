package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/route"
)

// shownFiles is how many of its newest files a queue's page shows.
const shownFiles = 5

type splitJSON struct {
	ID          string    `json:"id"`
	Channel     string    `json:"channel"`
	Queue       string    `json:"queue"`
	MessageID   string    `json:"message_id,omitempty"`
	TraceID     string    `json:"trace_id"`
	FileName    string    `json:"file_name,omitempty"`
	Parts       int64     `json:"parts"`
	Stored      int64     `json:"stored"`
	Waiting     int64     `json:"waiting"`
	Processed   int64     `json:"processed"`
	Filtered    int64     `json:"filtered"`
	Errored     int64     `json:"errored"`
	CreatedAt   time.Time `json:"created_at"`
	CompletedAt time.Time `json:"completed_at,omitzero"`
}

func splitToJSON(s record.SplitProgress) splitJSON {
	if s.LacksParts() {
		s.CompletedAt = time.Time{}
	}
	return splitJSON{
		ID: formatTrace(s.ID), Channel: s.Channel, Queue: s.QueueName, MessageID: formatID(s.Message), TraceID: formatTrace(s.TraceID),
		FileName: s.FileName, Parts: s.Parts, Stored: s.Stored, Waiting: s.Waiting, Processed: s.Processed, Filtered: s.Filtered,
		Errored: s.Errored, CreatedAt: s.CreatedAt.UTC(), CompletedAt: s.CompletedAt.UTC(),
	}
}

type filesJSON struct {
	Files []splitJSON `json:"files"`
}

func getFiles(r *http.Request, q *operate.Queue) (filesJSON, error) {
	limit, err := route.ParseLimit(r.URL.Query().Get("limit"))
	if err != nil {
		return filesJSON{}, err
	}
	files, err := q.Files(r.Context(), limit)
	return filesJSON{route.Map(files, splitToJSON)}, err
}

// A splitRow is the progress of one split, as a page shows it.
type splitRow struct {
	record.SplitProgress
	// HasThisPart says that the page is about one of its parts.
	HasThisPart bool
}

func splitRows(all []record.SplitProgress) []splitRow {
	return route.Map(all, func(s record.SplitProgress) splitRow { return splitRow{SplitProgress: s} })
}

// List returns the address of the list of its parts in a state, or in any state.
func (s splitRow) List(state record.State) string {
	query := filterQuery(record.Filter{State: state, Split: formatTrace(s.ID)})
	return (&url.URL{Path: queuePath(s.Channel, s.QueueName), RawQuery: query.Encode()}).String()
}

// Ended counts the parts that no longer wait.
func (s splitRow) Ended() int64 { return s.Stored - s.Waiting }

// Percent is rounded down, so it is 100 only at the end.
func (s splitRow) Percent() int64 { return 100 * s.Ended() / max(s.Parts, 1) }

// OpenErrors counts the parts that are errored now.
func (s splitRow) OpenErrors() int64 { return s.Errored - s.Shelved - s.PurgedErrored }

// Unstored counts the parts that are still only in the file.
func (s splitRow) Unstored() int64 { return s.Parts - s.Stored }
