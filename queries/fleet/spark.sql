-- Makes a dataset's tables known to Spark. Set `brr.dataset` to the dataset's path or URL.
set spark.sql.sources.partitionColumnTypeInference.enabled = false;
create temporary view recordings using parquet options (path '${brr.dataset}/recordings');
create temporary view programs using parquet options (path '${brr.dataset}/programs');
create temporary view costs using parquet options (path '${brr.dataset}/costs');
create temporary view map_operations using parquet options (path '${brr.dataset}/map_operations');
