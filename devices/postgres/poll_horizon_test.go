package postgres

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func at(n int) position { return position{strconv.Itoa(n), big.NewRat(int64(n), 1)} }

// A writer is a simulated transaction that has taken a number.
type writer struct {
	session
	number int
	endsAt time.Time
}

// A simulation has writers that commit in any order, some in two phases, and a source that follows the horizon.
type simulation struct {
	random    *rand.Rand
	now       time.Time
	taken     int
	writers   []writer
	committed map[int]bool
	newest    int

	horizon horizon
	rereads rereads
	cursor  int
	read    map[int]bool
}

func (s *simulation) write(begins bool) {
	if begins {
		s.taken++
		lengths := []time.Duration{0, time.Second, 4 * time.Second, 3 * maxHoldBack}
		endsAt := s.now.Add(lengths[s.random.IntN(len(lengths))])
		s.writers = append(s.writers, writer{session{id: fmt.Sprint("open ", s.taken)}, s.taken, endsAt})
	}
	var left []writer
	for _, w := range s.writers {
		switch {
		case w.endsAt.After(s.now):
			left = append(left, w)
		case !w.prepared && s.random.IntN(4) == 0:
			prepared := session{id: fmt.Sprint("prepared ", w.number), prepared: true}
			left = append(left, writer{prepared, w.number, s.now.Add(time.Duration(s.random.IntN(20)) * time.Second)})
		default:
			s.committed[w.number] = true
			s.newest = max(s.newest, w.number)
		}
	}
	s.writers = left
}

func (s *simulation) poll() {
	if at(s.newest).isAfter(later(at(s.cursor), s.horizon.highest())) {
		s.horizon.add(at(s.newest), s.now.Add(time.Second))
	}
	open := sessions{}
	for _, w := range s.writers {
		open[w.id] = w.session
	}
	waiting, due := s.rereads.update(open)
	passed := s.horizon.advance(s.now, open, waiting.sessions(), true)
	s.rereads = waiting.with(passed, strconv.Itoa(s.cursor))
	s.horizon.safe = later(s.horizon.safe, at(s.cursor))
	for _, text := range due {
		after, _ := strconv.Atoi(text)
		s.cursor = min(s.cursor, after)
	}
	for s.horizon.safe.isAfter(at(s.cursor)) {
		s.cursor++
		s.read[s.cursor] = s.committed[s.cursor]
	}
}

func TestNoCommittedRowIsSkipped(t *testing.T) {
	for seed := range uint64(100) {
		s := &simulation{random: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(0, 0), committed: map[int]bool{}, read: map[int]bool{}}
		for step := range 500 {
			s.now = s.now.Add(500 * time.Millisecond)
			s.write(step < 200 && s.random.IntN(3) == 0)
			if step < 200 && s.random.IntN(40) == 0 {
				s.horizon = horizon{} // another node takes over
			}
			s.poll()
		}
		for number := 1; number <= s.taken; number++ {
			if !s.read[number] {
				t.Fatalf("seed %d: row %d of %d was skipped", seed, number, s.taken)
			}
		}
		if len(s.rereads) > 0 || len(s.horizon.marks) > 0 {
			t.Fatalf("seed %d: the source still waits: %v %v", seed, s.rereads, s.horizon.marks)
		}
	}
}

func TestRowsOfARepeatedHourWaitForItsSecondTime(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for now, want := range map[time.Time]string{
		time.Date(2026, 10, 25, 0, 30, 0, 0, time.UTC): "2026-10-25 02:00:00", // 02:30 for the first time
		time.Date(2026, 10, 25, 1, 30, 0, 0, time.UTC): "2027-03-28 03:00:00", // and for the second
	} {
		if got := localCondition(now.In(berlin), "Europe/Berlin"); !strings.Contains(got, want) {
			t.Errorf("at %s the condition is %s, want the limit %s", now, got, want)
		}
	}
}
