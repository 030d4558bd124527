package repository_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/monitor"
)

func TestADeviceReportThatIsSentTwiceCountsOnce(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	key := telemetry.DeviceKey{Channel: "orders", Device: "erp"}
	began := time.Now().Add(-time.Hour).Truncate(time.Second)
	// report sends two errors at a minute after began, twice, and returns what is then stored.
	report := func(serial int64, minute time.Duration, passedAt time.Time) telemetry.DeviceRecord {
		t.Helper()
		at := began.Add(minute * time.Minute)
		change := monitor.DeviceChange{DeviceKey: key}
		change.Failed = 2
		change.PassedAt = passedAt
		change.Streaks = map[telemetry.StreakKind]telemetry.Streak{telemetry.Errors: {Failures: 2, Since: at, LastAt: at}}
		for range 2 {
			must(t, monitor.AddDeviceReport(t.Context(), db, &monitor.DeviceReport{Serial: serial, Devices: []monitor.DeviceChange{change}}))
		}
		records, err := monitor.DeviceRecords(t.Context(), db, []string{key.Channel})
		must(t, err)
		return records[key]
	}
	report(1, 0, time.Time{})
	r := report(2, 1, time.Time{})
	if streak := r.Streaks[telemetry.Errors]; r.Failed != 4 || streak.Failures != 4 || !streak.Since.Equal(began) {
		t.Errorf("after two reports the record is %+v", r)
	}
	r = report(3, 3, began.Add(2*time.Minute))
	if streak := r.Streaks[telemetry.Errors]; r.Failed != 6 || streak.Failures != 2 || !streak.Since.Equal(began.Add(3*time.Minute)) {
		t.Errorf("after a pass in between the record is %+v", r)
	}

	must(t, db.Console.Exec(t.Context(), `UPDATE sluice.device_streak SET last_at = now() - interval '25h'`))
	must(t, monitor.PruneDeviceRecords(t.Context(), db))
	r = report(3, 0, time.Time{})
	if len(r.Streaks) != 0 {
		t.Errorf("an old streak is kept: %+v", r)
	}
}

func TestAFaultBeginsAnewAfterItsDeviceWasShownAsHealthy(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	must(t, db.Console.Exec(t.Context(), `INSERT INTO sluice.node (id, name, seen_at) VALUES (-1, 'other', now())`))
	for i, c := range []struct {
		// gap is the time since the crashed node's last report, and otherUptime is how long the other node has run.
		gap, otherUptime time.Duration
		keepsStart       bool
	}{
		{5 * time.Second, time.Hour, true},
		{2 * time.Minute, time.Hour, false},
		{2 * time.Minute, 0, true},
	} {
		key := telemetry.DeviceKey{Channel: strconv.Itoa(i), Device: "in"}
		must(t, db.Console.Exec(t.Context(), `
			WITH other AS (UPDATE sluice.node SET started_at = now() - $3::interval, seen_at = now() + interval '1h')
			INSERT INTO sluice.device_fault (channel, device, node, node_name, since, cause, seen_at)
			VALUES ($1, 'in', -2, 'n2', now() - interval '1h', 'the port is taken', now() - $2::interval)`, key.Channel, c.gap, c.otherUptime))
		change := monitor.DeviceChange{DeviceKey: key, Fault: &telemetry.NodeFault{Since: time.Now(), Cause: "the port is taken"}}
		must(t, monitor.AddDeviceReport(t.Context(), db, &monitor.DeviceReport{Serial: int64(i), Node: "n2", Devices: []monitor.DeviceChange{change}}))
		records, err := monitor.DeviceRecords(t.Context(), db, []string{key.Channel})
		must(t, err)
		if faults := records[key].Faults; len(faults) != 1 || (time.Since(faults[0].Since) > 30*time.Minute) != c.keepsStart {
			t.Errorf("after %+v the faults are %+v", c, faults)
		}
	}
}
