// The benchmark's worker for the Go peers. src/protocol.rs defines what it reads and writes.
package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

// CLOCK_MONOTONIC itself: package time only gives differences, which other processes cannot compare.
//
//go:linkname now runtime.nanotime
func now() int64

const sampleBufferBytes = 4096

type job struct {
	Contender string
	Settings  map[string]string
	Store     struct {
		Topology     string
		Addresses    []string
		Service      string
		Certificates string
	}
	Load struct {
		Tasks  int
		Shared bool
		WorkUs int64 `json:"work_us"`
	}
	Stem      string
	FirstTask int `json:"first_task"`
	Samples   string
}

func (j *job) number(setting string) int {
	value, err := strconv.Atoi(j.Settings[setting])
	check(err)
	return value
}

// A lock takes one name, runs the body and releases.
type lock func(body func())

func check(err error) {
	if err != nil {
		fmt.Printf("error %q\n", err.Error())
		os.Exit(1)
	}
}

func runTask(j *job, key int, locked lock, samples *os.File, stop *atomic.Bool) {
	var buffer []byte
	flush := func() {
		_, err := samples.Write(buffer)
		check(err)
		buffer = buffer[:0]
	}
	var entered, left int64
	work := func() {
		entered = now()
		for left = now(); left-entered < j.Load.WorkUs*1000; left = now() {
		}
	}
	for !stop.Load() {
		asked := now()
		locked(work)
		for _, field := range [...]int64{asked, entered, left, int64(key) << 1} {
			buffer = binary.LittleEndian.AppendUint64(buffer, uint64(field))
		}
		if len(buffer) >= sampleBufferBytes {
			flush()
		}
	}
	flush()
}

func main() {
	input := bufio.NewScanner(os.Stdin)
	nextLine := func() []byte {
		if !input.Scan() {
			os.Exit(0)
		}
		return input.Bytes()
	}

	var j job
	check(json.Unmarshal(nextLine(), &j))
	runtime.GOMAXPROCS(j.number("threads"))
	samples, err := os.OpenFile(j.Samples, os.O_WRONLY|os.O_APPEND, 0)
	check(err)
	lockNamed := contenders[j.Contender](&j)
	// The first lock also loads the scripts.
	lockNamed("first:" + strconv.Itoa(j.FirstTask))(func() {})
	fmt.Println("ok")

	nextLine()
	var stop atomic.Bool
	var tasks sync.WaitGroup
	for task := range j.Load.Tasks {
		key := j.FirstTask + task
		if j.Load.Shared {
			key = 0
		}
		tasks.Go(func() { runTask(&j, key, lockNamed(j.Stem+strconv.Itoa(key)), samples, &stop) })
	}
	fmt.Println("ok")

	nextLine()
	stop.Store(true)
	tasks.Wait()
	fmt.Println("ok")
}
