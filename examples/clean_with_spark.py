"""Check, filter and repack a set that has outgrown one machine.

    spark-submit examples/clean_with_spark.py hdfs://namenode:8020/raw.zip hdfs://namenode:8020/clean

Drops images that do not decode or are too small, and exact duplicates, and writes Parquet that
imagedata.open reads, class names included.
"""

import argparse
import io

from PIL import Image
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import imagedata.spark


def shorter_side(image: bytes) -> int:
    """0 for an image that does not decode."""
    try:
        with Image.open(io.BytesIO(image)) as opened:
            opened.load()
            return min(opened.size)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("destination", help="a new folder")
    parser.add_argument("--min-side", type=int, default=32)
    args = parser.parse_args()

    spark = SparkSession.builder.appName("clean images").getOrCreate()
    imagedata.spark.register(spark)
    images = spark.read.format("imagedata").option("on_error", "skip").load(args.source)

    # Choose by key, so that only keys and hashes are shuffled, never images.
    sound = images.where(F.udf(shorter_side, "int")("image") >= args.min_side)
    keys = sound.groupBy(F.sha2("image", 256)).agg(F.min("key").alias("key")).select("key")
    images.join(F.broadcast(keys), "key").write.parquet(args.destination)

    print(f"kept {spark.read.parquet(args.destination).count()} images")
    spark.stop()


if __name__ == "__main__":
    main()
