package archive

import (
	"io"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

// WriteDailyCSV writes one row for each of the totals.
func WriteDailyCSV(w io.Writer, totals []telemetry.DailyTotal) error {
	t := newCSVWriter(w, "day_utc", "channel", "queue", "received", "processed", "filtered", "errored", "requeued", "moved", "estimated")
	for _, total := range totals {
		row := []string{total.Day.Format(time.DateOnly), total.Channel, total.Queue}
		for _, count := range []int64{total.Received, total.Processed, total.Filtered, total.Errored, total.Requeued, total.Moved} {
			row = append(row, strconv.FormatInt(count, 10))
		}
		if err := t.row(append(row, strconv.FormatBool(total.Estimated))); err != nil {
			return err
		}
	}
	return t.Finish()
}
