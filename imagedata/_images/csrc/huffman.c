#include "huffman.h"

#include "unstuff.h"

/* Wider lookups lose more in the cache, and in being built, than they gain. */
#define AC_BITS 10
#define DC_BITS 8
#define MAX_VALUE_BITS 11 /* of a coefficient, with 8-bit samples */
#define END_OF_BLOCK 128  /* as an advance, beyond any that a run gives */

/* A code and the value's bits that follow it. */
typedef struct {
    uint8_t length;  /* up to the value's last bit; 0 for a code that the lookup does not hold */
    uint8_t advance; /* through the block's coefficients */
    uint16_t mask;   /* as wide as the value */
} Symbol;

/* Two symbols, if the first lies wholly within the lookup's bits and the second's code does too. The second length
 * counts from the start of the first. Otherwise both stand for one symbol: the first has its advance, and the
 * second writes its value. */
typedef struct {
    struct {
        uint8_t length, advance;
        JCOEF value;
    } first;
    Symbol second;
} Pair;

typedef struct {
    const JHUFF_TBL *source;
    bool is_dc;
    uint32_t ends[17];   /* for each length, the first 16 bits that begin with no code so short */
    int32_t offsets[17]; /* from a code of that length to its place in source->huffval */
    Pair lookup[];
} Table;

typedef struct {
    const Table *dc, *ac;
    unsigned last_dc;
} Component;

struct Scan {
    Component components[MAX_COMPONENTS_READ], *owners[D_MAX_BLOCKS_IN_MCU]; /* of the blocks of an MCU */
    uint16_t blocks[CHUNK_MCUS][D_MAX_BLOCKS_IN_MCU];                        /* their offsets in a chunk */
    int component_count, block_count, restarts;
    unsigned restart_interval, until_restart;
    size_t mcu, mcu_count; /* the next one's number, and how many there are */
    Bytes coded;
    Seeking *seeking;       /* if there is an index, or one is being made */
    const SeekPoint *point; /* with an index: the latest one at or before `mcu` */
    uint64_t next_note;     /* while one is being made: the position that the next point must have reached */
    Unstuffer data;
};

static JCOEF values[2 << MAX_VALUE_BITS]; /* the signed value, at its mask plus its bits */

/* From zigzag order to the offset in a block. As in libjpeg, a run past the block's end lands on its last coefficient. END_OF_BLOCK
 * lands on the first, which is written last. */
static uint8_t offsets[DCTSIZE2 + END_OF_BLOCK];

static inline int lookup_bits(bool is_dc) { return is_dc ? DC_BITS : AC_BITS; }

static Symbol symbol_of(int code_length, int meaning, bool is_dc)
{
    int run = meaning >> 4, size = meaning & 15;
    if (size > MAX_VALUE_BITS)
        return (Symbol){0};
    int advance = is_dc ? 0 : size || run == 15 ? run + 1 : END_OF_BLOCK;
    return (Symbol){(uint8_t)(code_length + size), (uint8_t)advance, (uint16_t)((1 << size) - 1)};
}

static Pair pair_of_one(Symbol symbol) { return (Pair){{symbol.length, symbol.advance, 0}, {symbol.length, 0, symbol.mask}}; }

/* A code that the lookup holds, and the first of the lookup's indices that begin with it. */
typedef struct {
    Symbol symbol;
    int length, start;
} Code;

/* For each value of the first symbol, fills the indices whose remaining bits begin with a code of their own. */
static void add_second_symbols(Table *table, const Code *first, const Code *codes, int count)
{
    const int used = first->symbol.length, left = AC_BITS - used, mask = first->symbol.mask;
    for (int bits = 0; bits <= mask; bits++) {
        Pair *entries = table->lookup + first->start + (bits << left);
        Pair pair = {{(uint8_t)used, first->symbol.advance, values[mask + bits]}, {0}};
        for (const Code *second = codes; second < codes + count && second->length <= left; second++) {
            pair.second = second->symbol;
            pair.second.length += (uint8_t)used;
            for (int i = 0; second->symbol.length && i < 1 << (left - second->length); i++)
                entries[(second->start >> used) + i] = pair;
        }
    }
}

static const Table *build_table(j_decompress_ptr info, const JHUFF_TBL *source, bool is_dc)
{
    const int bits = lookup_bits(is_dc);
    Table *table = info->mem->alloc_large((j_common_ptr)info, JPOOL_IMAGE, sizeof *table + (sizeof(Pair) << bits));
    table->source = source;
    table->is_dc = is_dc;
    Code codes[256]; /* shortest first */
    int code = 0, place = 0, filled = 0, count = 0;
    for (int length = 1; length <= 16; length++, code <<= 1) {
        table->offsets[length] = place - code;
        for (int left = source->bits[length]; left > 0; left--, code++, place++) {
            if (length > bits)
                continue;
            codes[count++] = (Code){symbol_of(length, source->huffval[place], is_dc), length, filled};
            const Pair pair = pair_of_one(codes[count - 1].symbol);
            for (int end = (code + 1) << (bits - length); filled < end; filled++)
                table->lookup[filled] = pair;
        }
        table->ends[length] = (uint32_t)code << (16 - length);
    }
    memset(table->lookup + filled, 0, (size_t)((1 << bits) - filled) * sizeof(Pair));
    for (const Code *first = codes; !is_dc && first < codes + count; first++)
        if (first->symbol.length && first->symbol.length < bits && first->symbol.advance != END_OF_BLOCK)
            add_second_symbols(table, first, codes, count);
    return table;
}

void huffman_init(void)
{
    for (int mask = 1; mask < 1 << MAX_VALUE_BITS; mask = 2 * mask + 1)
        for (int bits = 0; bits <= mask; bits++)
            values[mask + bits] = (JCOEF)(bits > mask / 2 ? bits : bits - mask);
    int place = 0;
    for (int diagonal = 0; diagonal < 2 * DCTSIZE - 1; diagonal++)
        for (int i = max_int(diagonal - (DCTSIZE - 1), 0); i <= min_int(diagonal, DCTSIZE - 1); i++)
            offsets[place++] = (uint8_t)(diagonal % 2 ? coefficient_offset(i, diagonal - i) : coefficient_offset(diagonal - i, i));
    memset(offsets + place, offsets[place - 1], 16);
}

static void add_blocks(Scan *scan, Component *owner, int columns, int rows)
{
    for (int y = 0; y < rows; y++)
        for (int x = 0, row_start = scan->block_count * CHUNK_MCUS; x < columns; x++, scan->block_count++) {
            scan->owners[scan->block_count] = owner;
            for (int mcu = 0; mcu < CHUNK_MCUS; mcu++)
                scan->blocks[mcu][scan->block_count] = (uint16_t)block_offset(row_start + mcu * columns + x);
        }
}

Scan *scan_open(j_decompress_ptr info, Bytes data, Seeking *seeking)
{
    Scan *scan = info->mem->alloc_large((j_common_ptr)info, JPOOL_IMAGE, sizeof *scan);
    memset(scan, 0, sizeof *scan);
    scan->component_count = info->num_components;
    scan->restart_interval = scan->until_restart = info->restart_interval;
    scan->mcu_count = (size_t)info->MCUs_per_row * info->MCU_rows_in_scan;
    const Table *dc[NUM_HUFF_TBLS] = {0}, *ac[NUM_HUFF_TBLS] = {0};
    for (int i = 0; i < info->num_components; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        int d = component->dc_tbl_no, a = component->ac_tbl_no;
        scan->components[i].dc = dc[d] = dc[d] ? dc[d] : build_table(info, info->dc_huff_tbl_ptrs[d], true);
        scan->components[i].ac = ac[a] = ac[a] ? ac[a] : build_table(info, info->ac_huff_tbl_ptrs[a], false);
        add_blocks(scan, &scan->components[i], component->MCU_width, component->MCU_height);
    }
    scan->coded = data;
    scan->next_note = UINT64_MAX;
    if (seeking && seeking_start(seeking, data)) {
        scan->seeking = seeking;
        if (seeking->stored.size >= sizeof(uint64_t))
            scan->point = seeking->index.points;
        else
            scan->next_note = seeking->index.spacing;
    }
    scan->data.stop = data.data + (scan->point ? 0 : data.size);
    unstuffer_start(&scan->data, data);
    return scan;
}

/* For codes too long for the lookup. The lengths are 0 if there is no such code. */
__attribute__((noinline)) static Pair search(const Table *table, uint64_t bits)
{
    uint32_t head = (uint32_t)(bits >> 48);
    if (head < table->ends[lookup_bits(table->is_dc)] || head >= table->ends[16])
        return (Pair){0};
    int length = DC_BITS + 1;
    for (int shorter = DC_BITS + 1; shorter < 16; shorter++)
        length += head >= table->ends[shorter];
    int place = table->offsets[length] + (int32_t)(head >> (16 - length));
    return pair_of_one(symbol_of(length, table->source->huffval[place], table->is_dc));
}

/* Looks before it refills, so that the lookup need not wait. A refill leaves enough bits for two pairs from the lookup
 * and the next look, so only every second call needs `refills`. Returns NULL for bits that are no code. */
__attribute__((always_inline)) static inline const Pair *
peek(const Table *table, bool is_dc, Bits *reader, bool refills, Pair *spare)
{
    const Pair *pair = &table->lookup[reader->bits >> (64 - lookup_bits(is_dc))];
    if (refills)
        refill(reader);
    if (__builtin_expect(pair->second.length, 1))
        return pair;
    /* A long code takes more than that allows for, so its first bits are consumed here, with a refill to follow. */
    refill(reader);
    *spare = search(table, reader->bits);
    if (!spare->second.length)
        return NULL;
    consume(reader, DC_BITS);
    refill(reader);
    spare->first.length = spare->second.length -= DC_BITS;
    return spare;
}

static inline JCOEF value_of(const Symbol *symbol, uint64_t bits)
{
    return values[symbol->mask + (bits >> (64 - symbol->length) & symbol->mask)];
}

typedef enum { GO_ON, BLOCK_ENDS, NO_CODE } Progress;

__attribute__((always_inline)) static inline Progress
read_pair(const Table *table, Bits *reader, bool refills, size_t *place, bool keep, JCOEF *restrict block)
{
    Pair spare;
    const Pair *pair = peek(table, false, reader, refills, &spare);
    if (!pair)
        return NO_CODE;
    *place += pair->first.advance;
    if (*place >= 63) {
        if (keep) {
            const JCOEF alone = value_of(&pair->second, reader->bits);
            block[offsets[*place]] = pair->second.advance ? pair->first.value : alone;
        }
        consume(reader, pair->first.length);
        return BLOCK_ENDS;
    }
    if (keep)
        block[offsets[*place]] = pair->first.value;
    *place += pair->second.advance;
    if (keep)
        block[offsets[*place]] = value_of(&pair->second, reader->bits);
    consume(reader, pair->second.length);
    return *place < 63 ? GO_ON : BLOCK_ENDS;
}

/* `keep` is a constant at each call, so passing over a block costs no arithmetic on its values. */
__attribute__((always_inline)) static inline bool
read_block(Component *component, Bits *reader, bool keep, JCOEF *restrict block)
{
    Pair spare;
    const Pair *pair = peek(component->dc, true, reader, true, &spare);
    if (!pair)
        return false;
    component->last_dc += (unsigned)value_of(&pair->second, reader->bits);
    consume(reader, pair->second.length);

    const Table *table = component->ac;
    size_t place = 0;
    Progress progress;
    while ((progress = read_pair(table, reader, false, &place, keep, block)) == GO_ON &&
           (progress = read_pair(table, reader, true, &place, keep, block)) == GO_ON)
        continue;
    if (keep)
        block[0] = (JCOEF)component->last_dc;
    return progress == BLOCK_ENDS;
}

static bool restart(Scan *scan)
{
    for (int i = 0; i < scan->component_count; i++)
        scan->components[i].last_dc = 0;
    scan->until_restart = scan->restart_interval;
    return unstuffer_restart(&scan->data, scan->restarts++);
}

static void note_point(Scan *scan, size_t mcu)
{
    SeekIndex *index = &scan->seeking->index;
    SeekPoint point = {position(&scan->data, scan->data.reader), (uint32_t)mcu, {0}};
    for (int i = 0; i < scan->component_count; i++)
        point.dc[i] = (int16_t)scan->components[i].last_dc;
    if (index->count < index->room)
        index->points[index->count++] = point;
    scan->next_note = point.bit + index->spacing;
}

__attribute__((always_inline)) static inline bool
read_mcus(Scan *scan, size_t count, bool keep, Chunk *chunk)
{
    Unstuffer *data = &scan->data;
    for (size_t mcu = 0; mcu < count; mcu++, scan->until_restart--) {
        if (scan->restart_interval && !scan->until_restart && !restart(scan))
            return false;
        if (data->end - data->reader.next < MCU_BYTES && !unstuffer_top_up(data))
            return false;
        Bits reader = data->reader;
        if (position(data, reader) >= scan->next_note)
            note_point(scan, scan->mcu + mcu);
        if (reader.count < AC_BITS)
            refill(&reader);
        for (int i = 0; i < scan->block_count; i++)
            if (!read_block(scan->owners[i], &reader, keep, keep ? (JCOEF *)chunk + scan->blocks[mcu][i] : NULL))
                return false;
        data->reader = reader;
    }
    scan->mcu += count;
    return bits_left(data) >= 0;
}

FOR_EACH_PROCESSOR("bmi2") static bool pass_over(Scan *scan, size_t count) { return read_mcus(scan, count, false, NULL); }

FOR_EACH_PROCESSOR("bmi2") static bool decode(Scan *scan, size_t count, Chunk *chunk) { return read_mcus(scan, count, true, chunk); }

/* Goes to the last point before MCU `first`, if that lies ahead, and lets the unstuffer copy only up to `end`. */
static void seek(Scan *scan, size_t first, size_t end)
{
    /* The bit reader loads up to 16 bytes ahead, and stuffing can make those twice as many in the file. */
    enum { READ_AHEAD = 40 };
    const SeekIndex *index = &scan->seeking->index;
    const SeekPoint *point = scan->point = seek_point_before(index, scan->point, first);
    const SeekPoint *beyond = seek_point_before(index, point, end - 1) + 1;
    const Bytes coded = scan->coded;
    const size_t stop = beyond < index->points + index->count ? beyond->bit / 8 + READ_AHEAD : coded.size;
    scan->data.stop = coded.data + (stop < coded.size ? stop : coded.size);
    if (point->mcu <= scan->mcu)
        return;
    unstuffer_start(&scan->data, (Bytes){coded.data + point->bit / 8, coded.size - point->bit / 8});
    refill(&scan->data.reader);
    consume(&scan->data.reader, point->bit % 8);
    for (int i = 0; i < scan->component_count; i++)
        scan->components[i].last_dc = (unsigned)point->dc[i];
    scan->mcu = point->mcu;
    if (scan->restart_interval) {
        scan->restarts = (int)(point->mcu / scan->restart_interval);
        scan->until_restart = scan->restart_interval - point->mcu % scan->restart_interval;
    }
}

bool scan_go_to(Scan *scan, size_t first, size_t count)
{
    if (scan->point)
        seek(scan, first, first + count);
    return pass_over(scan, first - scan->mcu);
}

bool scan_read(Scan *scan, int count, Chunk *chunk) { return decode(scan, (size_t)count, chunk); }

bool scan_finish(Scan *scan)
{
    if (scan->point)
        return true;
    if (!pass_over(scan, scan->mcu_count - scan->mcu))
        return false;
    if (scan->seeking)
        seeking_pack(scan->seeking, scan->coded);
    return true;
}

bool scan_has_leftovers(Scan *scan) { return unstuffer_has_leftovers(&scan->data); }
